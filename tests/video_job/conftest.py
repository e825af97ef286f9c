import pytest
from video_job.clip_tools import moving_square, write_clip


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mp4", moving_square()[0])
