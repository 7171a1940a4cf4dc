"""`python -m sglang.launch_server`, on a CPU."""

import sys

from tests.integrations.sglang.on_a_cpu import load_sglang

load_sglang()  # The processes that the server spawns run this too.

if __name__ == "__main__":
    from sglang.launch_server import run_server
    from sglang.srt.server_args import prepare_server_args

    run_server(prepare_server_args(sys.argv[1:]))
