"""Record the installed PyG as code that the fast roads match.

Run it for a new release of PyG, and keep the result only if the layers' tests then pass on it.
"""

import json

from gnn_impls.layers.accelerated import CLASSES
from gnn_impls.layers.known_code import KNOWN, Watch


def main() -> None:
    known = json.loads(KNOWN.read_text())
    for parent in CLASSES:
        for label, mark in Watch(parent, parent).fingerprints().items():
            if not mark:
                raise SystemExit(f"the source of {label} cannot be read")
            if mark not in known.setdefault(label, []):
                known[label].append(mark)
                print(f"new: {label}")
    lines = [f"{json.dumps(label)}: {json.dumps(marks)}" for label, marks in sorted(known.items())]
    KNOWN.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
