"""What is read from plans or states that Bulkhead's own stacks did not make."""

from collections.abc import Sequence
from dataclasses import dataclass

from bulkhead.preview.operations import Operation
from bulkhead.services.base.planned import PlannedResource
from bulkhead.services.base.responses import Gap


@dataclass(frozen=True)
class ForeignPlan:
    """One or more stacks of one tool. Each resource's `stack` is the path that it was read from, as it was given."""

    after: Sequence[PlannedResource]
    """These would exist once the plans were applied. For a state, they exist already."""
    before: Sequence[PlannedResource] = ()
    """These exist before the plans are applied. A state, a folder or a first plan has none."""
    operations: Sequence[Operation] = ()
    """These lead from `before` to `after`. No secret value is in them."""
    gaps: Sequence[Gap] = ()
    """These parts could not be read, which makes the verdict unknown."""
    notes: Sequence[str] = ()
    uses_default_account: bool = False
    """If this is true, nothing names the account of some provider, so its resources are in the reader's default."""
