from roost_vm.drivers.sandbox import bytecode


async def test_a_library_installed_without_bytecode_gets_it(tmp_path, monkeypatch):
    for name in ("__init__.py", "loaded_late.py"):
        (tmp_path / name).write_text("")
    monkeypatch.setattr(bytecode, "LIBRARIES", ("json",))
    monkeypatch.setattr(bytecode, "package_folder", lambda name: tmp_path)
    await bytecode.compile_libraries()
    assert len(list(tmp_path.glob("__pycache__/*.pyc"))) == 2
