"""A search for a class finds one."""

import ast
from collections import defaultdict
from pathlib import Path

import nodeagent


def shared_class_names(folder):
    homes = defaultdict(list)
    for path in sorted(folder.rglob("*.py")):
        if not path.stem.endswith(("_pb2", "_pb2_grpc")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    homes[node.name].append(str(path.relative_to(folder)))
    return {name: paths for name, paths in homes.items() if len(paths) > 1}


def test_no_two_classes_share_a_name():
    assert shared_class_names(Path(nodeagent.__file__).parent) == {}


def test_a_shared_name_is_noticed_but_not_in_a_generated_stub(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.py").write_text("class One: ...\nclass Two: ...")
    (tmp_path / "inner/b.py").write_text("def make():\n    class One: ...")
    (tmp_path / "api_pb2_grpc.py").write_text("class Two: ...")
    assert shared_class_names(tmp_path) == {"One": ["a.py", "inner/b.py"]}
