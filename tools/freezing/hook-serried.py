"""Run by PyInstaller for any program that imports the engine."""

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, copy_metadata

# The key of the machine code covers the engine's source and numba's version, so that none is ever stale.
datas = collect_data_files("serried", include_py_files=True, excludes=["**/*.pyc"]) + copy_metadata("numba")
binaries = collect_dynamic_libs("glfw")
hiddenimports = ["_cffi_backend"]  # The C half of miniaudio imports it.
# The inspector stays behind, unless the program itself imports imgui_bundle.
excludedimports = ["imgui_bundle", "wgpu.utils.imgui"]
