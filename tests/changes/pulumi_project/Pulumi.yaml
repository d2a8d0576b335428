name: everyday-changes
runtime: python
description: Everyday changes of a platform team, each in accounts of its own.
