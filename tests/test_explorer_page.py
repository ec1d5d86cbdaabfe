"""The explorer in a real browser, against a real server."""

import json
import random
import re
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
import yaml
from playwright.sync_api import expect

import sim
from dev.tools.screenshot import serving
from sim.interfaces.report.view import dollars

# A closed loop is priced without a search, so it is answered in a moment.
QUICK = """\
# A comment that must survive.
model: llama-3.1-8b
hardware: h100-sxm
serving: {kv_capacity_tokens: 20000}
cache:
  tiers:
    dram: {capacity: 100 GB}
workload:
  kind: shared_prefix
  prefixes: 30
  prefix_tokens: 4000
  output_tokens: 5
  requests: 300
  concurrency: 4
policies: [recompute, hbm, load]
warmup: auto
"""
NASTY = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def address():
    with serving() as (address, _):
        yield address


@pytest.fixture
def page(browser, address):
    """Any script error, dialog or request to another host fails the test."""
    with browser.new_context(
        viewport={"width": 1400, "height": 900}, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda request: address in request.url or faults.append(request.url))
        page.goto(f"{address}#{urlencode({'scenario': QUICK})}")
        expect(control(page, "Size")).to_have_value("100 GB")
        page.get_by_text("The scenario as YAML").click()
        page.locator("#more summary").click()
        yield page
        assert not faults


def control(page, label):
    """The label must match whole, since a table of results that arrives later may have the same
    word in its own.
    """
    return page.get_by_label(label, exact=True)


def enter(page, label, text):
    control(page, label).fill(text)
    page.keyboard.press("Enter")


def finished(page):
    expect(page.locator("#status")).to_have_text("Done.")


def scenario_on(page):
    return sim.load_scenario(yaml.safe_load(page.input_value("#yaml")))


def upload(page, name, text):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload").click()
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})


@pytest.mark.compiled_only
def test_a_control_changes_the_yaml_and_the_verdict_and_a_pinned_result_is_compared(page):
    finished(page)
    expect(page.locator("#verdict h2")).to_contain_text("A tier is worth it")
    before = sim.run(scenario_on(page), jobs=1)
    page.get_by_role("button", name="Pin to compare").click()
    enter(page, "Read speed", "200 MB/s")
    expect(page.locator("#yaml")).to_have_value(
        QUICK.replace("100 GB}", "100 GB, read_bandwidth: 200 MB/s}")
    )
    expect(page.locator("#idle")).to_contain_text("never from 'dram'")
    after = sim.run(scenario_on(page), jobs=1)
    assert not after.verdict.tiers_pay
    expect(page.locator("#verdict h2")).to_have_text(after.verdict.text.split(". ")[0] + ".")
    finished(page)
    expect(page.locator("#verdict")).to_contain_text(after.verdict.text.split(". ")[1])
    rows = [row.split("\t") for row in page.locator("#differences tbody tr").all_inner_texts()]
    assert ["Read speed", "default", "200 MB/s"] in rows and [
        "Policy to use",
        "load",
        "hbm",
    ] in rows
    was, now = (
        each.findings.decision.recommended.outcome.metrics["usd_per_million_requests"]
        for each in (before, after)
    )
    assert ["Cost for a million requests", dollars(was), dollars(now)] in rows
    expect(page.locator(".cheaper")).to_have_text(
        re.compile(rf"The pinned one is cheaper, by .* \({1 - was / now:.0%}\)")
    )
    page.reload()
    expect(control(page, "Read speed")).to_have_value("200 MB/s")
    expect(page.locator("#differences")).to_contain_text("200 MB/s")
    page.get_by_role("button", name="Unpin").click()
    expect(page.locator("#comparison")).to_be_hidden()


@pytest.mark.compiled_only
def test_a_run_shows_its_progress_and_ends_on_cancel_or_on_the_next_change(page):
    page.get_by_role("button", name="Examples").click()
    page.get_by_role("button", name="llama70b_h100").click()
    expect(page.locator("#verdict h2")).to_contain_text("Provisional")
    expect(page.locator("#launch")).to_be_hidden()
    assert 0 < page.locator("#progress").evaluate("bar => bar.value") < 1
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#status")).to_have_text("Cancelled.")
    expect(page.get_by_role("button", name="Pin to compare")).to_be_disabled()
    page.get_by_role("button", name="Run again").click()
    expect(page.locator("#status")).to_have_text("Confirming it.")
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/run")):
        page.fill("#yaml", QUICK)
    finished(page)
    expect(page.locator("#evidence")).not_to_contain_text("adaptive")


@pytest.mark.compiled_only
def test_the_load_curves_and_the_saving_by_size_are_read_by_pointer_and_keyboard_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.fill(
        "#yaml",
        QUICK.replace("concurrency: 4", "rate: 5")
        .replace("recompute, ", "")
        .replace("100 GB", "4 GB"),
    )
    curve = page.locator("figure", has_text="Time to first token")
    curve.get_by_role("application").focus()
    finished(page)
    curve.get_by_role("application").press("ArrowDown")
    expect(curve.locator(".readout")).to_have_text(
        re.compile(r"load: [\d.]+ m?s at [\d.]+ req/s, \d+% in the SLO")
    )
    bills = page.locator("figure", has_text="as traffic grows")
    bills.get_by_role("application").focus()
    expect(bills.locator(".readout")).to_have_text(
        re.compile(r"\$[\d,]+ a month on 1 replica, up to [\d.]+ req/s")
    )
    sizes = page.locator("figure", has_text="saves a month")
    sizes.locator("circle:not(.cursor)").last.hover()
    expect(sizes.locator(".readout")).to_have_text(re.compile(r"[\d.]+ GB saves \$[\d,.]+ a month"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("button", name="Skip to the answer").click()
    for part in ("#verdict h2", "#status"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.evaluate(
        "[...document.querySelectorAll('input, select, textarea')].every(e => e.hidden || "
        "e.labels.length || e.ariaLabel)"
    )


@pytest.mark.compiled_only
def test_downloads_and_the_launch_command_are_those_of_the_command_line_and_names_stay_text(
    page, cli, tmp_path
):
    page.fill("#yaml", QUICK.replace("hbm, load]", f"hbm, {{name: '{NASTY}', kind: load}}]"))
    expect(page.locator("#verdict")).to_contain_text(NASTY)
    for name in ("scenario", "report"):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Download {name}").click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    assert (tmp_path / "scenario.yaml").read_text() == page.input_value("#yaml")
    cli("run", "scenario.yaml", "--jobs", "1", "--out", "out")
    assert (tmp_path / "report.html").read_text() == (tmp_path / "out/report.html").read_text()
    page.get_by_role("button", name="Copy command").click()
    assert (
        page.evaluate("navigator.clipboard.readText()")
        == sim.run(scenario_on(page), jobs=1).launch.command
    )
    assert page.locator("img").count() == 0


def test_a_scenario_a_config_and_a_trace_are_uploaded(page):
    upload(page, "mine.yaml", QUICK.replace("h100-sxm", "h200").replace("\n", "\r\n"))
    expect(control(page, "Accelerator or instance")).to_have_value("h200")
    config = {
        "model_type": "llama",
        "num_hidden_layers": 10,
        "hidden_size": 1024,
        "num_attention_heads": 8,
        "intermediate_size": 4096,
        "vocab_size": 32000,
    }
    upload(page, "config.json", json.dumps(config))
    # 4,096 tokens x 10 layers x 2 x 1,024 values x 2 bytes.
    expect(page.locator("#idle")).to_contain_text("168 MB")
    rows = [
        {"timestamp": 100 * i, "input_length": 1024, "output_length": 2, "hash_ids": [0, i + 1]}
        for i in range(50)
    ]
    upload(page, "my log.jsonl", "\n".join(map(json.dumps, rows)))
    expect(control(page, "Copies of the trace")).to_have_value("1")
    expect(page.locator("#money")).to_contain_text("50%")
    assert "path: my log.jsonl" in page.input_value("#yaml") and "must survive" in page.input_value(
        "#yaml"
    )
    upload(page, "config.json", json.dumps(config | {"model_type": NASTY}))
    expect(page.locator("#upload-error")).to_contain_text(
        f"config.json, line 1: model_type: the architecture '{NASTY}'"
    )


def test_a_pasted_command_becomes_a_scenario_whose_tier_has_controls(page):
    page.get_by_role("button", name="Paste a launch command").click()
    page.fill("#command", "vllm serve acme/private -tp 2")
    page.get_by_role("button", name="Read it").click()
    expect(page.locator("#command-error")).to_contain_text(
        "'private' is no catalog model; choose or upload"
    )
    page.get_by_label("Use the model on the page").check()
    page.get_by_role("button", name="Read it").click()
    expect(control(page, "Tensor parallel")).to_have_value("2")
    enter(page, "Size", "77 GB")
    expect(page.locator("#yaml")).to_have_value(re.compile("name: with_dram.*77 GB"))


def test_bad_input_stays_as_typed_with_its_error_beside_it(page):
    enter(page, "Size", "lots")
    expect(control(page, "Size")).to_have_accessible_description(
        re.compile("a size such as .*'lots'")
    )
    enter(page, "Replicas today", "2")
    expect(page.locator("#yaml")).to_have_value(re.compile("replicas: 2"))
    expect(control(page, "Size")).to_have_value("lots")
    expect(control(page, "Size")).to_have_attribute("aria-invalid", "true")
    enter(page, "Size", "50 GB")
    control(page, "Model").select_option("llama-3.1-70b")
    expect(control(page, "Tensor parallel")).to_have_accessible_description(
        re.compile("does not fit")
    )
    enter(page, "Tensor parallel", "4")
    expect(page.locator("[aria-invalid]")).to_have_count(0)
    page.fill("#yaml", "model: [oops")
    expect(page.locator("#yaml-error")).to_contain_text("not valid YAML")
    page.reload()
    expect(page.locator("#yaml-error")).to_contain_text("not valid YAML")
    expect(page.locator("#yaml")).to_have_value("model: [oops")
    expect(page.locator("#lines mark")).to_have_text("1")


def test_paths_oversized_runs_and_other_origins_are_refused(page, address, tmp_path):
    (tmp_path / "model.yaml").write_text("base: qwen3-8b")
    for old, new, refusal in [
        ("llama-3.1-8b", str(tmp_path / "model.yaml"), "nor a file that the explorer was given"),
        ("requests: 300", "requests: 3M", "over the explorer's limit of 200,000"),
        ("hbm, load", "hbm, os.system", "is not a choice"),
    ]:
        page.fill("#yaml", QUICK.replace(old, new))
        expect(page.locator("#yaml-error")).to_contain_text(refusal)
    # To a browser, localhost is another origin than 127.0.0.1. This page has no policy of its own
    # that would stop it.
    other, elsewhere = (
        page.context.new_page(),
        address.replace("127.0.0.1", "localhost") + "elsewhere",
    )
    other.route(
        elsewhere,
        lambda route: route.fulfill(
            content_type="text/html", body=f"<form method=post action={address}api/run><button>"
        ),
    )
    other.goto(elsewhere)
    other.get_by_role("button").click()
    expect(other.locator("body")).to_contain_text("answers only its own page")


# Each reply about the scenario comes late, and a later one may overtake it.
SLOW_REPLIES = """
const fetchAtOnce = fetch;
let replies = 0;
fetch = async (path, options) => {
  const reply = await fetchAtOnce(path, options);
  if (path.endsWith("scenario"))
    await new Promise((resolve) => setTimeout(resolve, [500, 50, 250][replies++ % 3]));
  return reply;
};
undefined
"""
PAUSE_MS = 900  # longer than the page waits for the next key


def type_with_pauses(page, label, *parts):
    control(page, label).fill("")
    for part in parts:
        page.wait_for_timeout(PAUSE_MS)
        if part.startswith("\b"):
            page.keyboard.press("Backspace")
        page.keyboard.type(part.lstrip("\b"))
    page.keyboard.press("Enter")


@pytest.mark.compiled_only
def test_typing_with_pauses_and_slow_replies_loses_nothing_and_is_one_step_to_undo(page):
    spread = QUICK.replace(
        "prefix_tokens: 4000", "prefix_tokens: {dist: uniform, min: 3000, max: 5000}"
    )
    page.fill("#yaml", spread)
    page.evaluate(SLOW_REPLIES)
    type_with_pauses(page, "Answer length", "5", "0")
    type_with_pauses(page, "Prefix length (mean)", "1", "x", "\b000")
    expect(page.locator("#yaml")).to_have_value(
        re.compile(r"min: 750\s+max: 1250\s+output_tokens: 50\n")
    )
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#yaml")).to_have_value(
        spread.replace("output_tokens: 5", "output_tokens: 50")
    )
    page.go_back()
    expect(control(page, "Answer length")).to_have_value("5")
    enter(page, "$ an accelerator-hour", "7")
    control(page, "Accelerator or instance").select_option("b200")
    control(page, "$ an accelerator-hour").fill("9")
    expect(page.get_by_role("button", name="Download report")).to_be_disabled()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download scenario").click()
    assert yaml.safe_load(download.value.path().read_text())["hardware"] == {
        "base": "b200",
        "price": {"usd_per_hour": 9},
    }


def test_the_yaml_that_was_typed_last_wins_and_a_change_outlives_the_server(page):
    page.fill("#yaml", "model: [oops")
    enter(page, "Size", "7 GB")
    expect(page.locator("#yaml-error")).to_contain_text("not valid YAML")
    page.fill("#yaml", QUICK.replace("100 GB", "30 GB"))
    expect(control(page, "Size")).to_have_value("30 GB")
    page.route("**/api/scenario", lambda route: route.abort())
    enter(page, "Size", "40 GB")
    expect(page.locator("#status")).to_contain_text("does not answer")
    page.reload()
    expect(page.locator("#status")).to_contain_text("does not answer")
    page.unroute("**/api/scenario")
    expect(page.locator("#yaml")).to_have_value(QUICK.replace("100 GB", "40 GB"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.compiled_only
def test_after_any_edits_the_controls_the_yaml_the_address_the_download_and_the_answer_agree(
    page, seed
):
    draw = random.Random(seed)
    keys = {
        "Different prefixes": "prefixes",
        "Answer length": "output_tokens",
        "Requests at once": "concurrency",
    }
    first = {"prefixes": 30, "output_tokens": 5, "concurrency": 4}
    past = [first]
    page.evaluate(SLOW_REPLIES)
    for _ in range(14):
        action, (label, key), value = (
            draw.random(),
            draw.choice(sorted(keys.items())),
            draw.randint(6, 29),
        )
        if action < 0.55:
            control(page, label).fill(str(value))
            page.keyboard.press(draw.choice(["Enter", "Tab"]))
            past.append(past[-1] | {key: value})
        elif action < 0.8:
            past.append(first | {key: value})
            page.fill("#yaml", QUICK.replace(f"{key}: {first[key]}", f"{key}: {value}"))
            page.locator("#yaml").blur()
        elif len(past) > 1:
            page.get_by_role("button", name="Undo").click()
            past.pop()
            page.wait_for_timeout(100)  # the browser goes back in its own time
        page.wait_for_timeout(draw.choice([0, 0, 100, 400]))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download scenario").click()
    finished(page)
    text = page.input_value("#yaml")
    assert {key: yaml.safe_load(text)["workload"][key] for key in first} == past[-1]
    assert {key: int(control(page, label).input_value()) for label, key in keys.items()} == past[-1]
    assert download.value.path().read_text() == text and parse_qs(urlsplit(page.url).fragment) == {
        "scenario": [text]
    }
    assert (
        page.locator("#verdict .lead").first.inner_text()
        in sim.run(scenario_on(page), jobs=1).verdict.text
    )
