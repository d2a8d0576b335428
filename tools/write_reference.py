"""Write the generated parts of the pages in docs/reference. With --check, only name the pages that are stale."""

import argparse
import sys

from manual import pages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="Change nothing, and exit with 1 if a page is stale.")
    only_check = parser.parse_args().check
    stale = {path: text for path, text in pages.current().items() if path.read_text(encoding="utf-8") != text}
    for path, text in stale.items():
        name = path.relative_to(pages.REPOSITORY)
        if only_check:
            print(f"{name} differs from the code; run `make reference`", file=sys.stderr)
        else:
            path.write_text(text, encoding="utf-8")
            print(f"Wrote {name}")
    return int(only_check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
