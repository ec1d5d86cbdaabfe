"""Random scripts are run by bash and read by `import`, and the two must agree."""

import random
import shutil
import subprocess

import pytest

from sim.inputs.deploy.readers.commands import new_script
from sim.inputs.deploy.shell.variables import unknowns_in

# A script has five random statements, and then launches `vllm serve` with four random words.
STATEMENTS = [
    'A="--a 1"',
    "A=",
    "unset A",
    'A+=" --b 2"',
    "B=x",
    'B="two words"',
    'B=${A:-"--c 3"}',
    ': "${N:=4}"',
    "N=2",
    "N=$((N * 2 + 1))",
    "L=(--d 4)",
    'L+=(--e "$B")',
    "L=()",
    "L+=($A)",
    "L=($(seq 1 3))",
    "export B",
    "readonly R=1",
    "C=${B}y",
    "C='$B'",
    "(A=lost)",
    'if [ -n "$A" ]; then B=set; else B=empty; fi',
    '[[ $B == x* ]] && A="--f"',
    '[ "$N" -gt 2 ] || L+=(--g)',
    'test -z "$A" && N=7',
    'case "$B" in x|y) A=--h;; *) A=--i;; esac',
    "for i in 1 2; do L+=(--j$i); done",
    'for ((i=0; i<2; i++)); do A+=" $i"; done',
    'f() { local B=$1; A="--k $B"; }; f 5',
    "while [ $N -lt 5 ]; do N=$((N + 1)); done",
    'if ! [ "$B" = x ]; then N=1; elif true; then N=3; fi',
    "[ -d /none ] && A=--l",
    "B=$(hostname)",
    'if [ "$OUTSIDE" = 1 ]; then L+=(--m); fi',
    'eval "A=--n"',
    "B=${B%x}",
]
WORDS = [
    "$A",
    '"$A"',
    "$B",
    '"$B"',
    "--p=$N",
    '"${L[@]}"',
    "${L[@]}",
    '"${L[*]}"',
    "${A:+--q}",
    '${B:+--r "$B"}',
    "${N:-9}",
    "'a b'",
    "a\\ b",
    '"a $B c $N"',
    "${#L[@]}",
    "$C",
    '""',
    "> /dev/null",
    "2>&1",
    "'{\"k\":'$N'}'",
    '"{\\"k\\": $N}"',
    "\\\n",
]
# In a launch, {} stands for the command.
LAUNCHES = [
    "{}",
    "exec {}",
    "{} &\nwait",
    "({} &)",
    "cd . && {}",
    'g() {{ {} "$@"; }}; g --s',
    "X=1 {}",
    "for r in 1 2; do {}; done",
]
# The fake `vllm` logs its arguments. Each argument ends with \0, and each call with \1.
FAKE_VLLM = '#!/bin/bash\nprintf "%s\\0" "$@" >> calls; printf "\\1" >> calls\n'


def random_script(rng):
    launch_template = rng.choice(LAUNCHES)
    command = " ".join(["vllm serve", *rng.sample(WORDS, 4), "end"])
    statements = rng.sample(STATEMENTS, 5)
    return "\n".join(["A= B= C= N=0; L=()", *statements, launch_template.format(command)])


def vllm_calls_in_bash(script_text, folder, outside_value):
    """Run a script in bash, and return the arguments of each call to the fake `vllm`."""
    log = folder / "calls"
    log.write_text("")
    # `cat` reads until every background job has closed descriptor 3, so bash waits for them all.
    subprocess.run(
        [shutil.which("bash"), "-c", f"({script_text}\n) 3>&1 | cat"],
        cwd=folder,
        env={"PATH": f"{folder}:/usr/bin:/bin", "OUTSIDE": outside_value},
        capture_output=True,
        check=False,
    )
    calls = log.read_text().split("\1")[:-1]
    return [call.split("\0")[:-1] for call in calls]


def vllm_calls_as_read(script_text):
    """Return the arguments of each call to `vllm`, or None if the reader is unsure of any."""
    script = new_script("script")
    script.read(script_text)
    calls = []
    for command in script.commands:
        if "vllm" not in command.words:
            continue
        if command.doubts or unknowns_in(" ".join(command.words)):
            return None
        calls.append(command.words[command.words.index("vllm") + 1 :])
    return calls


@pytest.mark.skipif(not shutil.which("bash"), reason="there is no bash to compare with")
def test_a_script_is_read_as_bash_runs_it_unless_the_reader_reports_a_doubt(tmp_path):
    (tmp_path / "vllm").write_text(FAKE_VLLM)
    (tmp_path / "vllm").chmod(0o755)
    rng = random.Random(0)
    compared_scripts = 0

    for _ in range(300):
        script_text = random_script(rng)
        bash_calls = vllm_calls_in_bash(script_text, tmp_path, outside_value=rng.choice("01"))
        read_calls = vllm_calls_as_read(script_text)
        if read_calls is not None:
            assert read_calls == bash_calls, script_text
            compared_scripts += 1

    assert compared_scripts > 200  # the reader must not pass by doubting everything
