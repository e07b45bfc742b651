"""examples/embeddings.py, run as a subprocess."""

import ast
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from tests.cli.shell import create_environment
from tests.support.processes import ROOT
from tools import releases

# With their token IDs in BERT's uncased vocabulary.
SENTENCES = {
    "the cat sat on the mat": [101, 1996, 4937, 2938, 2006, 1996, 13523, 102],
    "hello": [101, 7592, 102],
    "the cat sat": [101, 1996, 4937, 2938, 102],
}


def run_example(*arguments, **variables):
    command = [sys.executable, ROOT / "examples" / "embeddings.py", *arguments]
    return subprocess.run(command, env=create_environment(**variables), capture_output=True, text=True)


@pytest.fixture
def model_directory(minilm, tmp_path):
    (tmp_path / "model.onnx").symlink_to(minilm.model)
    (tmp_path / "tokenizer.json").symlink_to(minilm.tokenizer)
    return tmp_path


def test_embeddings_with_two_batches_match_onnxruntime_ranking(model_directory):
    session = onnxruntime.InferenceSession(model_directory / "model.onnx")
    means = []
    for ids in (np.array([tokens]) for tokens in SENTENCES.values()):
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        means.append(session.run(None, inputs)[0][0].mean(axis=0))
    cosines = [mean @ means[0] / np.linalg.norm(mean) / np.linalg.norm(means[0]) for mean in means]
    expected = sorted(zip(cosines * 11, [*SENTENCES] * 11, strict=True), reverse=True)

    result = run_example("--model", model_directory, *[*SENTENCES] * 11)
    assert result.returncode == 0, result.stdout + result.stderr
    _, timing, *ranking = result.stdout.splitlines()
    # Each of the two batch shapes is captured on its second call.
    assert timing.endswith("16 of 20 calls replayed a CUDA graph.")
    rows = [line.split(maxsplit=1) for line in ranking]
    assert [ast.literal_eval(sentence) for _, sentence in rows] == [sentence for _, sentence in expected]
    assert [float(similarity) for similarity, _ in rows] == pytest.approx([cosine for cosine, _ in expected], abs=2e-3)


@pytest.mark.fake
def test_embeddings_with_empty_long_and_control_sentences_print_escaped_ranking(model_directory):
    result = run_example("--model", model_directory, "word " * 400, "", "\x1b[2J")
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(result.stdout.splitlines()) == 5
    assert "\x1b" not in result.stdout


@pytest.mark.fake
def test_embeddings_with_unloadable_plan_report_cause_and_exit_with_1(model_directory, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import trtsharp\ndef load(plan): raise trtsharp.PlanError('this GPU is too old')\ntrtsharp.load = load\n"
    )
    result = run_example("--model", model_directory, PYTHONPATH=f"{ROOT}:{tmp_path}")
    assert result.returncode == 1
    assert "It was not run" in result.stdout
    assert "this GPU is too old" in result.stdout


@pytest.mark.fake
def test_embeddings_without_gpu_build_plan_and_report_missing_driver(model_directory):
    library = releases.RTX_1_8.fetch_wheel()
    result = run_example(
        "--model", model_directory, TRTSHARP_LIBRARY=library, LD_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES=""
    )
    assert result.returncode == 0, result.stderr
    built, not_run = result.stdout.splitlines()
    assert built.startswith("TensorRT-RTX 1.8.2 built a plan of 9")
    assert not_run.startswith("It was not run")
    assert "NVIDIA driver" in not_run


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.onnx", None, "there is no model.onnx"),
        ("tokenizer.json", None, "there is no tokenizer.json"),
        ("model.onnx", "", "empty"),
    ],
)
def test_embeddings_with_missing_or_empty_file_print_one_line_error(model_directory, name, content, cause):
    (model_directory / name).unlink()
    if content is not None:
        (model_directory / name).write_text(content)
    result = run_example("--model", model_directory)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert cause in line


def test_embeddings_offline_suggest_model_option(tmp_path):
    result = run_example(HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("error: Xenova/all-MiniLM-L6-v2 could not be downloaded")
    assert "--model" in result.stderr
