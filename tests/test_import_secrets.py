"""`import` keeps no secret from a launch command, and runs nothing that it finds there."""

import json
import os
import shlex
import subprocess

import pytest

from tests.deployment_files import import_texts, import_then_export, transfer_flag

SERVE = "vllm serve /models/Llama-3.1-70B-Instruct -tp 4 --max-model-len 32768 --port 8001"
SECRETS_BEFORE_THE_COMMAND = [
    "HF_TOKEN=SECRET",
    "export AWS_SECRET_ACCESS_KEY=SECRET MY_THING=SECRET OPENAI_APIKEY=SECRET;",
    "HF_ENDPOINT=https://me:SECRET@hub/x?sig=SECRET",
    """LMCACHE_EXTRA_CONFIG='{"aws_secret_access_key": "SECRET", """
    """"nested": {"password": 1, "url": "redis://:SECRET@h"}}'""",
    "VLLM_OTHER=hf_SECRETSECRETSECRET",
    """LMCACHE_EXTRA_CONFIG='{"accessToken": "SECRET", "authToken": "SECRET", """
    """"api_keys": ["SECRET"]}'""",
    "LMCACHE_REMOTE_URL=redis://r:6379,password=SECRET",
    "LMCACHE_REMOTE_URL=user:SECRET@r:6379",
    "LMCACHE_REMOTE_URL=https://store/SECRET",
    "VLLM_API_KEYS=SECRET VLLM_NEW_THING=SECRET",
]
SECRETS_IN_FLAGS = [
    "--api-key=SECRET SECRET2 --hf-tok SECRET",
    "--otlp-traces-endpoint https://SECRET@collector",
    "--some-new-flag sk-SECRETSECRET --another 'Authorization: SECRET' "
    "--third 9SECRET1234567890abcdefghijkl",
    "--model-loader-extra-config.access_key SECRET",
    "--ssl-passphrase SECRET --unheard-of SECRET --other=SECRET --third -SECRET SECRET",
    "--unheard-of /wJalrSECRET7UtnFEMI7K7MDENG/bPxRfiCY",
    """--additional-config '{"a": ["SECRET", {"b": "SECRET"}], "x9SECRET4Tq7": true}'""",
    """--additional-config '["SECRET"]' --hf-overrides '{"broken": SECRET'""",
    """--model-loader-extra-config '{"store": {"accessKey": "SECRET"}}'""",
]
COMMANDS_WITH_SECRETS = [
    *(f"{variables} {SERVE}" for variables in SECRETS_BEFORE_THE_COMMAND),
    *(f"{SERVE} {flags}" for flags in SECRETS_IN_FLAGS),
]


@pytest.mark.parametrize("command", COMMANDS_WITH_SECRETS)
def test_no_secret_is_kept(tmp_path, command):
    result = import_then_export(tmp_path, command)

    output = (tmp_path / "saved.yaml").read_text() + json.dumps(result.to_dict())
    # A variable's name, such as AWS_SECRET_ACCESS_KEY, may be shown.
    assert "SECRET" not in output.replace("_SECRET_", "")
    assert "--port 8001" in result.command


def test_the_import_command_shows_no_secret(cli, tmp_path):
    (tmp_path / "serve.sh").write_text(
        "export HF_TOKEN=SECRET1 VLLM_API_KEY=SECRET2 LMCACHE_REMOTE_URL=redis://u:SECRET3@h "
        "LMCACHE_EXTRA_CONFIG=SECRET4\n"
        f"{SERVE} {transfer_flag(kv_connector='LMCacheConnectorV1')} "
        "--api-key SECRET5 SECRET6 --hf-token=SECRET7 --admin-key -SECRET8\n"
    )

    json_output = str(cli("import", "serve.sh", "--json"))
    messages = cli("import", "serve.sh", "--out", "mine.yaml").stderr

    assert "SECRET" not in json_output
    assert "SECRET" not in messages
    assert "SECRET" not in (tmp_path / "mine.yaml").read_text()
    assert "--api-key" in json_output + messages


def test_no_secret_is_shown_from_a_second_key_or_an_unknown_word(tmp_path):
    command = (
        "vllm serve Qwen/Qwen3-8B --api-key a -SECRET1 --max-num-seqs 9 "
        "$(./SECRET2 SECRET3) ${X:+SECRET4}"
    )

    result = import_texts(tmp_path, command)

    assert "SECRET" not in json.dumps(result.to_dict())
    assert result.scenario.serving.max_num_seqs == 9


def test_import_runs_nothing_in_a_script(cli, tmp_path):
    (tmp_path / "serve.sh").write_text(f"touch ran; X=$(touch ran) Y=`touch ran`\n{SERVE}")

    cli("import", "serve.sh", "--out", "mine.yaml")

    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "flags",
    [
        "--host 0.0.0.0 --dtype bfloat16 --seed 7 --chat-template ./chat.jinja",
        "--tool-call-parser hermes --reasoning-parser qwen3 --attention-backend FLASH_ATTN",
        """--compilation-config '{"cudagraph_mode": "PIECEWISE", "sizes": [1, 2]}' -O3""",
    ],
)
def test_values_that_are_known_to_be_safe_are_kept(tmp_path, flags):
    command = f"VLLM_LOGGING_LEVEL=DEBUG CUDA_VISIBLE_DEVICES=0,1,2,3 {SERVE} {flags}"

    result = import_then_export(tmp_path, command)

    assert shlex.split(result.command, comments=True) == shlex.split(command)


def test_each_withheld_value_gets_a_variable_of_its_own(tmp_path):
    flag = """--additional-config '{"a": {"id": "one"}, "b": {"id": "two"}}'"""

    notes = import_then_export(tmp_path, f"{SERVE} {flag}").notes

    assert "The command starts only if these variables are set: ID_VALUE, ID_2_VALUE." in notes


@pytest.fixture(scope="module")
def exported_command(tmp_path_factory):
    """Export a command that had a secret, a command substitution and variables in it."""
    flags = """--api-key old --host $(touch ran) --chat-template "$DIR/it's" $MORE"""
    return import_then_export(tmp_path_factory.mktemp("export"), f"{SERVE} {flags}").command


def run_with_fake_vllm(command, folder, **variables):
    """Run a command in bash, where `vllm` only prints each of its arguments on a line."""
    fake_vllm = 'vllm() { printf "%s\\n" "$@"; }\n'
    environment = {"PATH": os.environ["PATH"], "HOST": "h", "DIR": "/a b", **variables}
    return subprocess.run(
        ["bash", "-c", fake_vllm + command],
        env=environment,
        cwd=folder,
        capture_output=True,
        text=True,
    )


def test_the_exported_command_does_not_start_without_its_key(exported_command, tmp_path):
    process = run_with_fake_vllm(exported_command, tmp_path)

    assert process.stdout == ""
    assert "API_KEY" in process.stderr


def test_the_exported_command_takes_withheld_values_from_variables(exported_command, tmp_path):
    process = run_with_fake_vllm(exported_command, tmp_path, API_KEY="k")

    expected = ["--api-key", "k", "--host", "h", "--chat-template", "/a b/it's"]
    assert process.stdout.splitlines()[-len(expected) :] == expected


@pytest.mark.parametrize("variables", [{}, {"API_KEY": "k"}])
def test_the_exported_command_runs_no_other_command(exported_command, tmp_path, variables):
    run_with_fake_vllm(exported_command, tmp_path, **variables)

    assert not (tmp_path / "ran").exists()
