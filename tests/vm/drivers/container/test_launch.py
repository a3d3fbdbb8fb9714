"""The launcher outside of any namespace, with the kernel's part left out."""

from unittest import mock

from roost_vm.drivers.container import launch


def test_the_process_that_waits_for_init_can_import_nothing(monkeypatch):
    for name in ("os", "ids", "linux", "_enter"):
        monkeypatch.setattr(launch, name, mock.MagicMock())
    monkeypatch.setattr(launch, "sys", mock.Mock(meta_path=["a finder"]))
    finders = []
    launch.os.waitpid = lambda *_: finders.extend(launch.sys.meta_path) or (1, 0)
    launch.os.waitstatus_to_exitcode.return_value = 7
    assert (launch.main(launch.Plan("base", "disk")), finders) == (7, [])
