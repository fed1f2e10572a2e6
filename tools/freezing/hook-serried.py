"""Run by PyInstaller for any program that imports the engine."""

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs

datas = collect_data_files("serried")
# The key of a cached kernel covers the compiler's source. Without it, an update could load stale code.
module_collection_mode = {"serried.kernels": "pyz+py", "serried.ecs.compiled": "pyz+py"}
binaries = collect_dynamic_libs("glfw")
hiddenimports = ["_cffi_backend"]  # The C half of miniaudio imports it.
# The inspector stays behind, unless the program itself imports imgui_bundle.
excludedimports = ["imgui_bundle", "wgpu.utils.imgui"]
