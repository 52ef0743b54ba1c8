import pytest

from datamodules import pcqm4mv2_download


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test here writes to the user's cache or reaches OGB's server."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(pcqm4mv2_download, "URL", (tmp_path / "absent" / "pcqm4m-v2.zip").as_uri())


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write
