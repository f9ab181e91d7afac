"""What any package's SBOM and licence file must hold."""

import json
import re

# Words from the body of each licence that a crate may be shipped under.
TEXTS = {
    "Apache-2.0": "TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION",
    "BSD-3-Clause": "Redistributions in binary form must reproduce",
    "MIT": "Permission is hereby granted, free of charge",
    "Unicode-3.0": "UNICODE LICENSE V3",
}


def check_sbom(folder, programs):
    """`programs` are the files that were shipped. Returns the components, by name."""
    sbom = json.loads((folder / "sbom.cdx.json").read_text())
    assert (sbom["bomFormat"], sbom["specVersion"], sbom["version"]) == ("CycloneDX", "1.5", 1)
    components = {it["bom-ref"]: it for it in sbom["components"]}
    graph = {it["ref"]: it["dependsOn"] for it in sbom["dependencies"]}
    assert len(components) == len(sbom["components"])
    assert set(graph) == {*components, sbom["metadata"]["component"]["bom-ref"]}
    assert {ref for refs in graph.values() for ref in refs} == set(components)

    # A crate that can panic leaves its folder's name in the program.
    folders = rb"/registry/src/[^/]+/([\w-]+?)-(\d+\.\d+\.\d+[^/]*)/src/"
    linked = {
        b"@".join(it).decode() for p in programs for it in re.findall(folders, p.read_bytes())
    }
    assert len(linked) > 20
    assert linked - set(components) == set()

    text = (folder / "third-party-licences.txt").read_text()
    _, *parts = re.split(r"(?m)^={78}\n(\S+ \S+): .*\n={78}\n", text)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    others = [it for it in components.values() if not it["name"].startswith("sspp")]
    assert len(sections) == len(others)
    for crate in others:
        words = " ".join(sections[f"{crate['name']} {crate['version']}"].split())
        for choices in crate["licenses"][0]["expression"].split(" AND "):
            assert any(name in choices and text in words for name, text in TEXTS.items()), crate
        if crate["name"] != "rust-std":
            assert crate["purl"].startswith(f"pkg:cargo/{crate['name']}@")
            assert re.fullmatch(r"[0-9a-f]{64}", crate["hashes"][0]["content"])
    return {it["name"]: it for it in components.values()}
