"""An MkDocs hook that brings pages from outside docs/ into the site, so that none is copied in git.

Every link in the manual is written as GitHub follows it: from one file of the repository to another. This hook points
each at its target's place in the site. A source file or a folder that is linked to gets a page that shows it.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_REPOSITORY = Path(__file__).resolve().parents[1]
_DOCS = _REPOSITORY / "docs"
_LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")

# This maps the place in the site of each page from outside docs/ to its file.
_OUTSIDE_PAGES = {
    "index.md": _REPOSITORY / "README.md",
    "contributing.md": _REPOSITORY / "CONTRIBUTING.md",
    "changelog.md": _REPOSITORY / "CHANGELOG.md",
    **{f"runbooks/{page.name}": page for page in sorted(_REPOSITORY.glob("runbooks/*.md"))},
}
_OUTSIDE_PLACES = {file: place for place, file in _OUTSIDE_PAGES.items()} | {
    _REPOSITORY / "runbooks": "runbooks/README.md"
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages from outside docs/, and a page for each source file that any page links to."""
    for place, file in _OUTSIDE_PAGES.items():
        files.append(File.generated(config, place, abs_src_path=str(file)))
    targets = {
        _target(page.src_uri, link)
        for page in files.documentation_pages()
        for link in _LINK.findall(page.content_string)
    }
    for target in sorted(filter(None, targets)):
        if (place := _place(target)).startswith("source/"):
            files.append(File.generated(config, place, content=_source_page(target)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Point each link at its target's place in the site. A broken link is left for MkDocs to report."""
    here = page.file.src_uri

    def moved(link: re.Match[str]) -> str:
        target = _target(here, link[0])
        return os.path.relpath(_place(target), Path(here).parent) if target else link[0]

    return markdown if here.startswith("source/") else _LINK.sub(moved, markdown)


def _target(place: str, link: str) -> Path | None:
    """Return the file or folder of the repository that a link on the page at `place` leads to, if there is one."""
    target = (_OUTSIDE_PAGES.get(place, _DOCS / place).parent / link).resolve()
    return target if target.exists() and target.is_relative_to(_REPOSITORY) else None


def _place(target: Path) -> str:
    if target.is_relative_to(_DOCS):
        return target.relative_to(_DOCS).as_posix()
    # MkDocs leaves out whatever is in a hidden folder or in one called templates, so the path becomes one name.
    return _OUTSIDE_PLACES.get(target) or f"source/{'-'.join(target.relative_to(_REPOSITORY).parts).lstrip('.')}.md"


def _source_page(target: Path) -> str:
    if target.is_dir():
        text = "\n".join(sorted(path.name for path in target.iterdir() if path.name != "__pycache__"))
    else:
        text = target.read_text(encoding="utf-8")
    language = {".py": "python", ".yml": "yaml", ".patch": "diff"}.get(target.suffix, target.suffix[1:] or "text")
    title = f"# `{target.relative_to(_REPOSITORY)}`"
    return f"---\nsearch: {{exclude: true}}\n---\n\n{title}\n\n``````{language}\n{text}\n``````\n"
