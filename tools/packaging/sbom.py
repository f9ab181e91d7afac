"""Writes the CycloneDX SBOM of a package's Rust programs, and their dependencies' licences."""

import argparse
import json
import re
import subprocess
import textwrap
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LICENCE_FILE = re.compile(r"(?i)(un)?licen[cs]e|copying|copyright|notice")
# This crate's licence files name no holder, so they serve for a crate that has none.
PLAIN_TEXTS_CRATE = "serde"
PLAIN_TEXTS = {"Apache-2.0": "LICENSE-APACHE", "MIT": "LICENSE-MIT"}
RULE = "=" * 78

Crate = dict[str, Any]
"""A package of `cargo metadata`."""
Name = tuple[str, str]
"""With its version."""


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def linked_crates(target: str) -> dict[Name, set[Name]]:
    """What each is linked with. `cargo metadata` also lists crates that are not built."""
    flags = "--locked", "--workspace", "--edges=normal,no-proc-macro", "--prefix=depth"
    graph: dict[Name, set[Name]] = {}
    path: list[Name] = []
    tree = output_of("cargo", "tree", *flags, "--color=never", "--target", target)
    for depth, name, version in re.findall(r"(?m)^(\d+)(\S+) v(\S+)", tree):
        path[int(depth) :] = [(name, version)]
        graph.setdefault(path[-1], set())
        if len(path) > 1:
            graph[path[-2]].add(path[-1])
    return graph


def reachable(graph: dict[Name, set[Name]], roots: set[Name]) -> set[Name]:
    found = set(roots)
    while more := set().union(*(graph[name] for name in found)) - found:
        found |= more
    return found


def standard_library() -> Crate:
    return {
        "name": "rust-std",
        "version": output_of("rustc", "--version").split()[1],
        "description": "Rust's standard library",
        "license": "MIT OR Apache-2.0",
        "authors": ["The Rust Project Developers"],
    }


def expression(crate: Crate) -> str:
    """Older crates write a slash for OR."""
    return re.sub(r"\s*/\s*", " OR ", crate.get("license") or "")


def reference(name: Name) -> str:
    return "@".join(name)


def component(name: Name, crate: Crate, checksum: str | None) -> dict[str, Any]:
    fields = {
        "type": "application" if programs_of(crate) else "library",
        "bom-ref": reference(name),
        "name": crate["name"],
        "version": crate["version"],
        "description": " ".join((crate["description"] or "").split()),
        "licenses": expression(crate) and [{"expression": expression(crate)}],
        # Only a registry's crates have these.
        "purl": checksum and f"pkg:cargo/{reference(name).replace('+', '%2B')}",
        "hashes": checksum and [{"alg": "SHA-256", "content": checksum}],
    }
    return {key: value for key, value in fields.items() if value}


def programs_of(crate: Crate) -> set[str]:
    return {target["name"] for target in crate.get("targets", ()) if "bin" in target["kind"]}


def own_licence_files(crate: Crate) -> list[Path]:
    if "manifest_path" not in crate:
        return []
    folder = Path(crate["manifest_path"]).parent
    named = [path for path in folder.iterdir() if LICENCE_FILE.match(path.name)]
    named += [folder / crate["license_file"]] if crate["license_file"] else []
    return sorted({file for path in named for file in (path, *path.glob("*")) if file.is_file()})


def licence_section(crate: Crate, plain_texts: Path) -> str:
    parts = [f"{RULE}\n{crate['name']} {crate['version']}: {expression(crate)}\n{RULE}"]
    if not (files := own_licence_files(crate)):
        choices = expression(crate).split(" OR ")
        files = [plain_texts / PLAIN_TEXTS[name] for name in choices if name in PLAIN_TEXTS]
        if not files or " AND " in expression(crate):
            raise SystemExit(f"sbom.py: there is no licence text for the crate {crate['name']}")
        authors = ", ".join(crate["authors"]) or f"the authors of {crate['name']}"
        note = f"By {authors}. It has no licence file, so the standard text follows."
        parts.append(textwrap.fill(note, len(RULE)))
    parts += [file.read_text(encoding="utf-8", errors="replace").strip("\n") for file in files]
    return "\n\n".join(parts) + "\n\n"


def write(out: Path, package: Name, target: str, programs: set[str]) -> None:
    """It has no time or serial number, so that the same source gives the same files."""
    flags = "--locked", "--format-version=1", "--filter-platform", target
    metadata = json.loads(output_of("cargo", "metadata", *flags))
    crates = {(crate["name"], crate["version"]): crate for crate in metadata["packages"]}
    own = {name for name, crate in crates.items() if crate["id"] in metadata["workspace_members"]}
    if unknown := programs.difference(*(programs_of(crates[name]) for name in own)):
        raise SystemExit(f"sbom.py: no crate builds {', '.join(sorted(unknown))}")
    roots = {name for name in own if programs_of(crates[name]) & programs}
    std = standard_library()
    std_name = std["name"], std["version"]
    crates[std_name] = std
    graph = linked_crates(target)
    graph[std_name] = set()
    graph |= {root: graph[root] | {std_name} for root in roots}
    shipped = sorted(reachable(graph, roots))

    locked = tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]
    checksums = {(crate["name"], crate["version"]): crate.get("checksum") for crate in locked}
    properties = {"sspp:commit": output_of("sh", "tools/commit/commit.sh"), "sspp:target": target}
    sbom = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "component": {
                "type": "application",
                "bom-ref": "package",
                "name": package[0],
                "version": package[1],
                "properties": [{"name": key, "value": value} for key, value in properties.items()],
            }
        },
        "components": [component(name, crates[name], checksums.get(name)) for name in shipped],
        "dependencies": [
            {"ref": "package", "dependsOn": sorted(map(reference, roots))},
            *(
                {"ref": reference(n), "dependsOn": sorted(map(reference, graph[n]))}
                for n in shipped
            ),
        ],
    }
    donor = next(crate for crate in crates.values() if crate["name"] == PLAIN_TEXTS_CRATE)
    plain_texts = Path(donor["manifest_path"]).parent
    sections = [licence_section(crates[name], plain_texts) for name in shipped if name not in own]
    out.mkdir(parents=True, exist_ok=True)
    (out / "sbom.cdx.json").write_text(json.dumps(sbom, indent=2) + "\n")
    (out / "third-party-licences.txt").write_text("".join(sections), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", metavar="PROGRAM", help="each that the package has")
    parser.add_argument("--package", nargs=2, metavar=("NAME", "VERSION"), required=True)
    parser.add_argument("--target", help="Rust's name for the platform (default: this machine's)")
    parser.add_argument("--out", type=Path, metavar="FOLDER", required=True)
    flags = parser.parse_args()
    target = flags.target or output_of("rustc", "--print", "host-tuple")
    write(flags.out, tuple(flags.package), target, set(flags.programs))


if __name__ == "__main__":
    main()
