"""Bad input gets one line and status 2. No failure leaves output behind."""

import socket
import threading
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from video_job.clip_tools import moving_square, separate, summary_in, write_clip, write_folder

from ranksplit.cli import run
from ranksplit.jobs.video import run_video


@pytest.fixture
def fails(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=2):
        before = set(tmp_path.rglob("*"))
        assert run(["video", "-o", "out", "--quiet", *map(str, arguments)]) == status
        assert set(tmp_path.rglob("*")) == before
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return command


@pytest.mark.parametrize("name", ["notes.txt", "notes.mp4", "notes.csv", "notes.png", "notes"])
@pytest.mark.parametrize("content", [b"", b"This is no video.\n" * 900, bytes(range(256)) * 40])
def test_a_file_that_is_no_video(fails, name, content):
    Path(name).write_bytes(content)
    assert name in fails(name)


def test_sources_with_nothing_to_separate(fails, clip):
    with wave.open("sound.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    Image.new("RGB", (32, 32)).save("photo.jpg")
    Image.new("L", (32, 32)).save(
        "stack.TIF", append_images=[Image.new("L", (32, 32))] * 3, save_all=True
    )
    Path("empty").mkdir()
    Path("no index.mp4").write_bytes(clip.read_bytes()[:3000])
    assert "holds no video" in fails("sound.wav")
    assert "fewer than two frames" in fails("photo.jpg")
    assert "pages as a folder" in fails("stack.TIF")
    assert "holds no images" in fails("empty")
    assert "does not exist" in fails("missing.mp4")
    assert "cannot be read as a video" in fails("no index.mp4")


def test_a_bad_frame_in_a_folder_is_named(fails, tmp_path):
    folder = write_folder(tmp_path / "frames", moving_square()[0])
    Image.new("RGB", (10, 10)).save(folder / "17.png")
    assert "17.png is 10 x 10" in fails(folder)
    (folder / "17.png").write_bytes(b"broken")
    assert "17.png is damaged" in fails(folder)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--write mask", "no output called 'mask'"),
        ("--start 23", "from frame 23 on"),
        ("--start 500", "from frame 500 on"),
        ("--start=-1", "start must be"),
        ("--frames 0", "frames must be"),
        ("--size big", "size must be"),
        ("--size 0x10", "size must be"),
        ("--size 99999", "at most"),
        ("--fps 10", "its own timing"),
        ("--region 1,2,3", "X,Y,WIDTH,HEIGHT"),
        ("--region 40,0,40,10", "outside"),
        ("--region 4,4,0,0", "empty"),
        ("--region missing.png", "does not exist"),
        ("--region square.png", "same view"),
        ("--background square.png", "same view"),
        ("--rank 0", "rank must be"),
        ("--rank 500", "rank"),
        ("--window 5 --step 9", "step"),
        ("--method magic", "magic"),
    ],
)
def test_bad_options(fails, clip, options, cause):
    Image.new("L", (48, 48), 255).save("square.png")
    assert cause in fails(clip, *options.split())


def test_nothing_is_replaced_unasked_and_the_input_never(fails, clip):
    output = separate(clip)
    assert "exists already" in fails(clip)
    assert "replace the input" in fails(output / "foreground.mp4", "--overwrite")
    separate(clip, "--overwrite", "--frames", 9)
    assert summary_in(output)["frames"] == 9
    separate(clip, "--overwrite", "--write", "masks")
    separate(clip, "--overwrite", "--write", "objects")
    assert {path.name for path in output.iterdir()} == {
        "objects.csv",
        "report.html",
        "summary.json",
    }


def test_neither_a_name_nor_a_playlist_reaches_the_network(fails):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/clip.ts"
        Path("list.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"
        )
        Path("list.ffconcat").write_text(f"ffconcat version 1.0\nfile {address}\n")
        for source in (address, "list.m3u8", "list.ffconcat"):
            fails(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_name_with_a_colon_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "concat:12:30.mp4", moving_square()[0])
    assert run_video("concat:12:30.mp4", "pipe:1").summary["frames"] == 24
    assert (tmp_path / "pipe:1" / "background.mp4").stat().st_size > 0


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_leaves_no_files_and_no_threads(clip, tmp_path, n_jobs):
    def interrupt(stage, done, total):
        if done == 12:
            raise KeyboardInterrupt

    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        run_video(clip, tmp_path / "out", write="all", n_jobs=n_jobs, progress=interrupt)
    assert list(tmp_path.iterdir()) == [clip]
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("output", ["background", "overlay", "masks", "objects", "still"])
def test_a_full_disk_fails_in_one_line(fails, tmp_path, monkeypatch, output):
    resource = pytest.importorskip("resource")
    source = write_clip(tmp_path / "clip.mp4", moving_square()[0])
    run_video(source, tmp_path / "warm", write="all")
    # Only the output under test may fail.
    monkeypatch.setattr("ranksplit.jobs.staging.write_summary", lambda *_: None)
    monkeypatch.setattr("ranksplit.report.video.write_report", None)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, limits[1]))
    try:
        line = fails(source, "--write", output, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in line


def test_a_name_stays_text_in_the_report(tmp_path):
    source = write_clip(tmp_path / "<b>.mp4", np.zeros((3, 16, 16, 3), np.uint8))
    assert "&lt;b&gt;.mp4" in (separate(source) / "report.html").read_text()
