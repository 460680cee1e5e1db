"""MkDocs' hooks. The pages link to the README and the source, so the site gets those too."""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, InclusionLevel

_ROOT = Path(__file__).resolve().parents[2]
_DOCS = _ROOT / "docs"
# The path in a Markdown link or an <img>, but no URL.
_LINK = re.compile(r"""(?:(?<=\]\()|(?<=src="))[^)#:"\s]+(?=[)#"])""")
_LANGUAGES = {".py": "python", ".gin": "python", ".toml": "toml"}


def on_files(files: Any, config: Any) -> Any:
    readme = _ROOT / "README.md"
    files.append(File.generated(config, "index.md", content=readme.read_text()))
    linked = {
        (page.parent / link).resolve()
        for page in (readme, *_DOCS.rglob("*.md"))
        for link in _LINK.findall(page.read_text())
    }
    for path in sorted(linked - {readme}):
        if path.is_file() and not path.is_relative_to(_DOCS):
            code = f"````{_LANGUAGES.get(path.suffix, 'text')}\n{path.read_text()}````"
            page = f"# {path.relative_to(_ROOT)}\n\n{code}\n"
            unlisted = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, _in_site(path), content=page, inclusion=unlisted))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Points each link at the place that its file has in the site."""
    place = Path(page.file.src_uri)
    if place.parts[0] == "source":
        return markdown
    folder = _ROOT if place.name == "index.md" else _DOCS / place.parent
    return _LINK.sub(
        lambda link: os.path.relpath(_in_site((folder / link[0]).resolve()), place.parent), markdown
    )


def _in_site(path: Path) -> str:
    if path == _ROOT / "README.md":
        return "index.md"
    if path.is_relative_to(_DOCS):
        return str(path.relative_to(_DOCS))
    return f"source/{path.relative_to(_ROOT)}.md"
