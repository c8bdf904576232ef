"""The process behind `LocalEmbedder`: `local_worker.py MODEL FOLDER`.

A request is a line `[texts, is_query]`. Its answer is a line with a size and then that many bytes of vectors, or a
line with a JSON string that says what went wrong.
"""

import json
import os
import queue
import sys
import threading
from typing import Any


def _load(model: str, folder: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if model == "Xenova/all-MiniLM-L6-v2":
        TextEmbedding.add_custom_model(model, PoolingType.MEAN, True, ModelSource(hf=model), 384, "onnx/model.onnx")
    # Half the cores, so that the hub keeps its speed.
    return TextEmbedding(model, cache_dir=folder, threads=max((os.cpu_count() or 1) // 2, 1))


def _listen(requests: "queue.SimpleQueue[bytes]") -> None:
    for line in sys.stdin.buffer:
        requests.put(line)
    os._exit(0)  # The hub has gone, so even a download is of no use.


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print.
    requests = queue.SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    try:
        model = _load(*sys.argv[1:])
        while True:
            texts, query = json.loads(requests.get())
            rows = model.query_embed(texts) if query else model.passage_embed(texts)
            data = b"".join(row.astype("float32").tobytes() for row in rows)
            answers.write(b"%d\n%s" % (len(data), data))
            answers.flush()
    except Exception as error:
        answers.write(json.dumps(str(error)[:1000]).encode() + b"\n")
        answers.flush()
        os._exit(1)


if __name__ == "__main__":
    main()
