"""GSM8K rows against a real instruction-tuned model, behind `transformers serve` on loopback.

`make real-model` installs the server. Each stored reply is then checked against what OpenAI's own
client gets from the same server, so the proof does not depend on how clever the model is.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.measure import REGRADE
from regrade import wiring
from tests.rig.servers import free_port, running, wait_for_port
from tests.support.needs import ROOT

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS = ROOT / ".rig" / "model-server" / "bin"
QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "OMP_NUM_THREADS": "1",
}
MAX_TOKENS = 200
OFFICIAL_CLIENT = """
import json, sys, openai
reply = openai.OpenAI(base_url=sys.argv[1], api_key="none").chat.completions.create(**json.load(sys.stdin))
print(json.dumps([reply.choices[0].message.content, reply.usage.prompt_tokens, reply.usage.completion_tokens]))
"""  # noqa: E501


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    gsm8k = ROOT.parent / "shared/data/model-evals/gsm8k_test_first200.jsonl"
    parser.add_argument("--dataset", type=Path, default=gsm8k, help="GSM8K's test.jsonl")
    parser.add_argument("--rows", default="8")
    args = parser.parse_args()
    if not args.dataset.is_file():
        parser.error("give GSM8K's test.jsonl, as in: make real-model ARGS='--dataset FILE'")
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    serve = [TOOLS / "transformers", "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    serve += ["--device", "cpu", "--dtype", "float32", "--log-level", "warning"]
    env = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "REGRADE_", "GCP_"))}
    env |= QUIET
    # The first download can take longer than a server is given to start.
    download = [TOOLS / "hf", "download", MODEL, "--quiet", "--exclude", "onnx/*", "--exclude"]
    subprocess.run([*download, "runs/*"], env=env, check=True)
    with running(serve, env=env) as server, tempfile.TemporaryDirectory() as folder:
        wait_for_port(port, server)
        command = [*REGRADE, "eval", "--dataset", args.dataset.resolve(), "--judge", "number"]
        command += ["--prompt_field", "question", "--sut", f"openai:{MODEL}", "--base_url", url]
        command += ["--max_test_items", args.rows, "--max_tokens", str(MAX_TOKENS)]
        command += ["--max_concurrency", "1", "--timeout", "300", "--pass_threshold", "0"]
        subprocess.run(command, cwd=folder, env=env, check=True)
        check(Path(folder), url, env)


def check(folder, url, env):
    report = json.loads((folder / "report_data.json").read_text())
    assert not report["errored"], report["summary"]
    store = wiring.local(folder / ".regrade").services.store
    for result in (each for commit in store.commits(report["run_id"]) for each in commit.results):
        (prompt,), (ours,) = result.request["prompts"], result.reply["responses"]
        messages = [{"role": "user", "content": prompt["text"]}]
        body = json.dumps({"model": MODEL, "messages": messages, **prompt["options"]})
        command = [TOOLS / "python", "-c", OFFICIAL_CLIENT, url]
        theirs = json.loads(subprocess.check_output(command, input=body, text=True, env=env))
        text = ours["completions"][0]["text"]
        assert [text, ours["prompt_tokens"], ours["completion_tokens"]] == theirs, (ours, theirs)
        (outcome,) = result.outcomes
        print(f"{outcome.status}: ...{text[-60:]!r}", *(each.message for each in outcome.findings))
    print("Every reply and token count equals what OpenAI's client received.")


if __name__ == "__main__":
    main()
