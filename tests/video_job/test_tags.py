import av
import numpy as np

from ranksplit.cli import run


def test_a_title_that_is_not_utf8(tmp_path):
    path = tmp_path / "clip.avi"
    with av.open(path, "w") as clip:
        clip.metadata["title"] = "cafe-camera"
        stream = clip.add_stream("mpeg4", 10, width=32, height=32)
        for _ in range(4):
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        clip.mux(stream.encode())
    path.write_bytes(path.read_bytes().replace(b"cafe-camera", "café-camera".encode("latin-1")))
    assert run(["video", str(path), "-o", str(tmp_path / "out"), "--write", "masks"]) == 0
    assert len(list((tmp_path / "out/masks").iterdir())) == 4
