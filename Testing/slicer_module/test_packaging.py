"""The extension as CMake packages it."""

import json
import subprocess
import sys

import pytest

from Testing.slicer_host.shell import NAME, SOURCE

ROOT = SOURCE.parent


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    stand_ins = ROOT / "Testing/slicer_host/cmake"
    options = [f"-DSlicer_DIR={stand_ins}", f"-DCMAKE_TOOLCHAIN_FILE={stand_ins}/NoCompiler.cmake"]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, *options], check=True)
    return folder


def files_in(folder):
    paths = {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}
    return {path.as_posix() for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts)}


def test_every_file_of_the_module_is_packaged(build):
    packaged = files_in(build / "package")
    assert packaged == {name for name in files_in(SOURCE) if ".egg-info" not in name} - {"CMakeLists.txt"}
    assert any(name.endswith(".safetensors") for name in packaged)
    assert [path.name for path in (build / "package").glob("*.py")] == [f"{NAME}.py"]  # Slicer loads each as a module.


def test_the_package_starts_without_heavy_imports_and_passes_its_self_test(build):
    script = f"""
import sys
from Testing.slicer_host import boot
module = boot(sys.argv[1]).module
heavy = {{"torch", "SimpleITK", "safetensors", "pydicom", "PIL", "tqdm"}} & set(sys.modules)
assert not heavy, heavy
module.{NAME}Test().runTest()
assert sys.modules["usreg"].__file__.startswith(sys.argv[1])
"""
    subprocess.run([sys.executable, "-B", "-c", script, build / "package"], cwd=ROOT, check=True, timeout=300)


def test_the_three_descriptions_agree(build):
    cmake = json.loads((build / "metadata.json").read_text())
    lines = (ROOT / f"{NAME}.s4ext").read_text().splitlines()
    s4ext = dict(line.partition(" ")[::2] for line in lines if line and not line.startswith("#"))
    assert cmake.items() <= s4ext.items()
    assert json.loads((ROOT / f"{NAME}.json").read_text())["category"] == cmake["category"]
