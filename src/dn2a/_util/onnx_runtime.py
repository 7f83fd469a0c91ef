"""ONNX Runtime, without the usage reports that it otherwise sends to its makers."""

import os
from typing import Any

_SWITCH = "ORT_DISABLE_TELEMETRY"


def open_session(graph: bytes, threads: int) -> Any:
    # It reads the switch when it is first imported, and its own function for this comes too late.
    was_set = _SWITCH in os.environ
    os.environ.setdefault(_SWITCH, "1")
    try:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        # Or its idle threads would hold the cores while another session runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    finally:
        if not was_set:
            os.environ.pop(_SWITCH, None)
