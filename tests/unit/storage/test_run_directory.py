import pytest

from roundsman.errors import InputError
from roundsman.storage.config_loader import ConfigModel
from roundsman.storage.run_directory import (
    create_or_resume_run_directory,
    create_run_directory,
    create_timestamped_directory,
    lock_directory,
)


class Table(ConfigModel):
    value: int = 0


class RunConfig(ConfigModel):
    store: Table = Table()
    run: Table = Table()
    faults: Table = Table()


def test_directory_with_other_files_is_rejected_and_unchanged(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not an empty directory"):
        create_run_directory(tmp_path, RunConfig())
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_directory_with_only_temporary_files_is_accepted(tmp_path):
    (tmp_path / ".lock").touch()
    (tmp_path / ".settings.toml.partial").write_text("form")
    create_run_directory(tmp_path, RunConfig())
    assert (tmp_path / "settings.toml").read_text().startswith("format = 1")


def test_resume_rejects_changed_setting_unless_it_is_ignored(tmp_path):
    create_or_resume_run_directory(tmp_path, RunConfig())
    changed_config = RunConfig(run=Table(value=1))
    create_or_resume_run_directory(tmp_path, changed_config, ignored_keys={"run.value"})
    with pytest.raises(InputError, match=r"run\.value = 0, not 1"):
        create_or_resume_run_directory(tmp_path, changed_config)


def test_run_without_faults_table_resumes_only_with_default_faults(tmp_path):
    (tmp_path / "settings.toml").write_text("[store]\n[run]\n")
    create_or_resume_run_directory(tmp_path, RunConfig())
    with pytest.raises(InputError, match=r"faults\.value = 0, not 1"):
        create_or_resume_run_directory(tmp_path, RunConfig(faults=Table(value=1)))


@pytest.mark.parametrize("settings_text", ["[store]\n", "[store]\n[run]\n[study]\n"])
def test_resume_rejects_run_with_other_tables(tmp_path, settings_text):
    (tmp_path / "settings.toml").write_text(settings_text)
    with pytest.raises(InputError, match="another kind of run"):
        create_or_resume_run_directory(tmp_path, RunConfig())


def test_locked_directory_cannot_be_locked_again(tmp_path):
    with (
        lock_directory(tmp_path),
        pytest.raises(InputError, match="another process"),
        lock_directory(tmp_path),
    ):
        pass


def test_timestamped_directories_are_distinct(tmp_path):
    directories = {create_timestamped_directory(tmp_path, "scan") for _ in range(3)}
    assert len(directories) == 3
    assert directories == set(tmp_path.iterdir())
