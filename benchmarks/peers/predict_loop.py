"""Scores a video with PyAV and timm: threaded decoding, scaling in FFmpeg, batches."""

import sys

import av
import numpy as np
import timm
import torch
from av.video.reformatter import VideoReformatter


def main(job_file: str, video: str, device: str, precision: str, result_file: str) -> None:
    job = torch.load(job_file, map_location=device)
    model = timm.create_model(job["name"], num_classes=0, **job["options"]).to(device).eval()
    model.load_state_dict(job["weights"])
    (height, width), wanted = job["size"], set(job["frames"])

    @torch.inference_mode()
    def score(frames: list[np.ndarray]) -> torch.Tensor:
        pixels = torch.from_numpy(np.stack(frames)).to(device).permute(0, 3, 1, 2)
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16"):
            hidden = model.forward_features((pixels / 255 - job["mean"]) / job["std"])  # type: ignore[operator]
            vectors = model.forward_head(hidden, pre_logits=True)  # type: ignore[operator]
        if hidden.ndim == 3:
            vectors = torch.cat([vectors, hidden[:, 1:].amax(1)], 1)
        return vectors.float() @ job["head"].T + job["bias"]

    scores, batch, reformatter = [], [], VideoReformatter()
    with av.open(video) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        for number, frame in enumerate(container.decode(stream)):
            if number in wanted:
                small = reformatter.reformat(frame, width, height, "rgb24", interpolation="BICUBIC")
                batch.append(small.to_ndarray())
            if len(batch) == (64 if device == "cuda" else 8):
                scores.append(score(batch))
                batch = []
    logits = torch.cat(scores + ([score(batch)] if batch else []))
    pooled = (logits.softmax(0) * logits).sum(0)
    torch.save((job["slope"] * pooled + job["offset"]).sigmoid().cpu(), result_file)


if __name__ == "__main__":
    main(*sys.argv[1:])
