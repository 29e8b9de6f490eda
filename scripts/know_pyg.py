"""Record the installed PyG as code that the fast roads match.

Run it for a new release of PyG, and keep the result only if the layers' tests then pass on it.
"""

import json

from torch_geometric.nn import conv

from gnn_impls.layers.accelerated import CLASSES
from gnn_impls.layers.known_code import KNOWN, Watch
from gnn_impls.layers.normalised import SEE_THE_NORM, has_a_norm_to_keep


def main() -> None:
    known = json.loads(KNOWN.read_text())
    layers = [each for each in vars(conv).values() if isinstance(each, type)]
    normalising = [
        each
        for each in layers
        if issubclass(each, conv.MessagePassing) and has_a_norm_to_keep(each)
    ]
    watches = [kind._watch for kind in CLASSES.values()]
    watches += [Watch(parent, parent, SEE_THE_NORM) for parent in normalising]
    needed = set()
    for watch in watches:
        for label, mark in watch.fingerprints().items():
            needed.add(label)
            if not mark:
                raise SystemExit(f"the source of {label} cannot be read")
            if mark not in known.setdefault(label, []):
                known[label].append(mark)
                print(f"new: {label}")
    lines = [f"{json.dumps(label)}: {json.dumps(known[label])}" for label in sorted(needed)]
    KNOWN.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
