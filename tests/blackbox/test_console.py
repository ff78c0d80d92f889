"""The web console, in Chromium, as the daemon serves it."""

import hashlib
import json
import re

import pytest
from playwright.sync_api import expect

from blackbox.daemon import DISCARD
from blackbox.stages import from_topic
from blackbox.strangers import PROBE, REPOSITORY, UNRULY
from harness.browser import running_chromium, watched_page

# Short enough that no message cuts it. As markup, it would make an element that the console never has.
HOSTILE = "<s><img src=x onerror=alert(1)>"
HOSTILE_SCRIPT = "</textarea><script>alert(2)</script>"
LETTERS = {"object_store": {"url": "letters", "format": "avro"}, "batch": {"max_wait": "200ms"}}
# Longer than the slowest of the intervals at which a list or a status is polled.
POLL_MS = 2500

ORDERS = """\
source:
  file: { path: orders.jsonl }
decode:
  json: { columns: { id: int64, city: text } }
transform:
  - sql: SELECT CAST(id AS TINYINT) AS id, city FROM input
sinks:
  out: { discard: {} }
on_error:
  dead_letter: { object_store: { url: letters, format: avro } }
"""


@pytest.fixture(scope="module")
def browser():
    with running_chromium() as running:
        yield running


@pytest.fixture
def watched(browser, daemon):
    """Every test also fails on a script's error, a breach of the policy, or a request to another origin."""
    with watched_page(browser, daemon.url) as watching:
        yield watching
        assert watching.faults == []


@pytest.fixture
def page(watched):
    return watched.page


@pytest.fixture
def acme(daemon):
    """Its file has two orders whose ids fit a TINYINT, and one whose id does not."""
    tenant = daemon.tenant("acme")
    orders = [{"id": 1, "city": "Oslo"}, {"id": 300, "city": "Lund"}, {"id": 2, "city": "Turku"}]
    tenant.upload("orders.jsonl", "".join(json.dumps(order) + "\n" for order in orders))
    return tenant


def sign_in(page, token, path=""):
    page.goto(f"/#/{path}")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def press(scope, name):
    button(scope, name).click()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def follow(scope, name):
    scope.get_by_role("link", name=name, exact=True).click()


def panel(page, name):
    return page.get_by_role("region", name=name, exact=True)


def rows(page, name):
    return panel(page, name).locator("tbody tr")


def stage(page, name):
    return page.get_by_role("group", name=name, exact=True)


def file_box(page):
    return page.get_by_role("textbox", name="Pipeline file")


def verdict(page):
    return page.get_by_role("status", name="Check")


def state(page):
    return page.locator(".title .state")


def stored_pipeline(tenant, name):
    return tenant.call("GET", f"/pipelines/{name}").json


def from_orders(topic):
    columns = {"id": "int64", "city": "text", "total": "decimal(10,2)"}
    return {**from_topic(topic), "decode": {"json": {"columns": columns}}, "sinks": DISCARD}


def send_orders(topic, ids, city="Oslo"):
    topic.send({"value": f'{{"id": {each}, "city": {json.dumps(city)}, "total": 1.50}}'} for each in ids)


def test_a_token_signs_in_for_this_tab_until_it_is_revoked(daemon, acme, watched, page):
    sign_in(page, "not a token")
    expect(page.get_by_role("alert")).to_have_text("The daemon does not know this token.")

    issued = acme.call("POST", "/tokens", {"role": "tenant", "label": HOSTILE}).json
    sign_in(page, issued["token"])
    expect(page.get_by_role("banner")).to_contain_text(f"Tenant · {HOSTILE}")
    page.reload()
    expect(page.get_by_role("article", name="acme")).to_be_visible()
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    assert not [url for url in watched.requests if issued["token"] in url]

    acme.call("DELETE", f"/tokens/{issued['id']}")
    expect(page.get_by_role("alert")).to_have_text("The token is no longer valid.")

    sign_in(page, daemon.admin)
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


def test_the_binary_holds_every_file_and_the_page_asks_no_one_else(daemon, watched, page):
    sign_in(page, daemon.admin)
    expect(page.get_by_text("No tenants yet")).to_be_visible()

    source = (REPOSITORY / "host/console").iterdir()
    files = {f"{daemon.url}/console/{file.name}" for file in source if file.suffix in (".js", ".css", ".svg")}
    assert {url for url in watched.requests if "/v1/" not in url} == {f"{daemon.url}/", *files}
    policy = page.request.get("/").headers["content-security-policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "require-trusted-types-for 'script'"} <= set(policy)


def test_the_overview_shows_tenants_and_puts_trouble_first(daemon, acme, page):
    globex = daemon.tenant("globex")
    globex.upload("orders.jsonl", "not JSON\n")
    globex.put("broken", ORDERS.partition("on_error")[0])
    acme.put("orders", ORDERS)
    acme.until("orders", "done")

    sign_in(page, daemon.admin)
    expect(page.get_by_role("article", name="acme")).to_contain_text("1 pipeline ")
    expect(page.get_by_role("article", name="globex")).to_contain_text("1 in trouble")
    listed = rows(page, "Pipelines")
    expect(listed).to_have_text([re.compile("^brokenglobexfailed"), re.compile("^ordersacmedone")])
    press(page, "Tenant")
    expect(listed).to_contain_text(["acme", "globex"])
    press(page, "In trouble")
    expect(listed).to_have_text([re.compile("^broken")])
    press(page, "All")
    page.get_by_label("Filter pipelines").fill("acme ord")
    expect(listed).to_have_text([re.compile("^orders")])

    press(page, "Sign out")
    sign_in(page, acme.token)
    expect(listed).to_have_text([re.compile("^orders")])
    expect(page.get_by_role("article")).to_have_count(1)
    page.goto("/#/tenants/globex/pipelines/broken")
    expect(page.get_by_role("link", name="Back to the overview")).to_be_visible()


def test_a_running_pipeline_shows_stages_rates_lag_charts_and_rows(acme, kafka, page):
    topic = kafka.create()
    # An object store commits late, so what it has been given stays as lag.
    lake = {"object_store": {"url": "lake", "format": "avro"}, "batch": {"max_wait": "10m"}}
    lake["transform"] = [{"sql": "SELECT upper(city) AS town FROM input"}]
    acme.put("orders", {**from_orders(topic), "sinks": {**DISCARD, "lake": lake}})
    sign_in(page, acme.token)
    follow(page, "orders")
    expect(state(page)).to_have_text("running")
    expect(stage(page, "Decoder json")).to_contain_text(re.compile(r"rows id int64.*total decimal\(10, ?2\)"))
    branch = page.locator("li.transform")
    expect(branch.get_by_role("group")).to_contain_text(["town text", "lake"])
    expect(branch.get_by_role("group")).to_have_count(2)

    # A JavaScript number would round this id, and drop the total's last zero.
    send_orders(topic, [2**53 + 1])
    newest = rows(page, "Sample rows").first.get_by_role("cell")
    expect(newest).to_have_text([re.compile(r"\d\d:\d\d:\d\d"), "9007199254740993", "Oslo", "1.50"])
    send_orders(topic, range(99), "Lund")
    expect(stage(page, "Source kafka")).to_contain_text(re.compile(r"[1-9][\d.]*/s100 read"))
    expect(newest.nth(2)).to_have_text("Lund")
    expect(stage(page, "Sink out")).to_contain_text("100 written")
    expect(stage(page, "Source kafka")).to_contain_text("lag 100")
    page.get_by_text("Lag by partition").click()
    expect(page.get_by_text(f"{topic.name}:0 100")).to_be_visible()

    lag = page.get_by_role("figure", name="Lag")
    expect(lag.locator("figcaption b")).to_have_text("100")
    # The line ends at the right edge, and at the top of an axis that reaches 100.
    expect(lag.locator(".line")).to_have_attribute("d", re.compile(r"1000\.0 0\.0h0$"))
    expect(page.get_by_role("figure").get_by_role("heading")).to_have_text(
        ["Records/s", "Lag", "Cores", "Memory"]
    )
    page.get_by_role("group", name="Charts").press("ArrowLeft")
    expect(panel(page, "Over time")).to_contain_text(re.compile(r"At \d\d:\d\d:\d\d"))

    press(page, "Pause")
    expect(state(page)).to_have_text("paused")
    assert topic.committed(f"acme.{topic.name}") == [100]
    press(page, "Resume")
    expect(state(page)).to_have_text("running")


def test_dead_letters_give_their_reasons_and_are_replayed_once_mended(acme, page):
    acme.put("orders", ORDERS)
    acme.until("orders", "done")
    sign_in(page, acme.token, "tenants/acme/pipelines/orders/dead-letters")
    (letter,) = acme.call("GET", "/pipelines/orders/dead-letters").json["letters"]
    assert "300" in letter["reason"]
    shown = rows(page, "Dead letters").get_by_role("cell")
    expect(shown).to_contain_text([letter["place"], letter["reason"], '{"id": 300, "city": "Lund"}'])

    acme.put("orders", ORDERS.replace("TINYINT", "SMALLINT"))
    press(page, "Replay")
    press(page.get_by_role("dialog"), "Cancel")
    press(page, "Replay")
    press(page.get_by_role("dialog"), "Replay")
    result = re.compile("Replayed 1 record: .*1 written to out, .*0 rejected again")
    expect(page.get_by_role("status")).to_have_text(result)
    audit = acme.call("GET", "/audit").json
    assert [entry["status"] for entry in audit if entry["action"].endswith("/replay")] == [200]


def test_the_editor_checks_while_one_types_and_shows_the_diff_before_saving(acme, page):
    acme.put("orders", ORDERS)
    sign_in(page, acme.token, "tenants/acme/pipelines/orders/definition")
    expect(verdict(page)).to_have_text("The pipeline is valid.")

    file_box(page).press("Control+End")
    page.keyboard.type("tombstone: fail")
    expect(verdict(page)).to_contain_text("tombstones")
    expect(page.locator(".faulty")).to_have_text("tombstone: fail")
    press(page, "Go to line 11")
    for _ in "tombstone":
        page.keyboard.press("ArrowRight")
    page.keyboard.type("s")
    expect(verdict(page)).to_have_text("The pipeline is valid.")
    expect(page.locator(".faulty")).to_have_count(0)

    follow(page, "Logs")
    expect(panel(page, "Logs")).to_be_visible()
    follow(page, "Definition")
    expect(file_box(page)).to_have_value(ORDERS + "tombstones: fail")

    acme.put("orders", ORDERS.replace("TINYINT", "SMALLINT"))
    file_box(page).press("Control+s")
    review = page.get_by_role("dialog")
    expect(review).to_contain_text("changed elsewhere")
    expect(review.locator(".added").last).to_have_text("+tombstones: fail")
    expect(review.locator(".removed").last).to_contain_text("SMALLINT")
    assert "SMALLINT" in stored_pipeline(acme, "orders")["text"]
    press(review, "Save")
    expect(page.get_by_text("Saved as revision")).to_be_visible()
    assert stored_pipeline(acme, "orders")["text"] == ORDERS + "tombstones: fail"


def test_a_pipeline_is_made_with_its_variables_and_deleted(acme, page):
    acme.put("taken", ORDERS)
    sign_in(page, acme.token, "tenants/acme")
    follow(page, "New pipeline")
    expect(verdict(page)).to_have_text("The pipeline is valid.")
    file_box(page).fill(
        ORDERS.replace("orders.jsonl", '"${INPUT}"').replace("city FROM", "city AS town FROM")
    )
    expect(verdict(page)).to_contain_text("INPUT")
    page.get_by_label("INPUT").fill("orders.jsonl")
    expect(stage(page, "Transform sql")).to_contain_text("town text")

    page.get_by_label("Name", exact=True).fill("taken")
    press(page, "Review and save")
    expect(page.get_by_text("There is already a pipeline taken.")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("Orders.v2")
    press(page, "Review and save")
    press(page.get_by_role("dialog"), "Save")
    expect(stage(page, "Sink out")).to_contain_text("2 written")
    assert stored_pipeline(acme, "Orders.v2")["variables"] == {"INPUT": "orders.jsonl"}

    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(rows(page, "Pipelines")).to_have_text([re.compile("^taken")])


def test_an_upload_shows_what_the_component_asks_for_before_it_is_stored(acme, page):
    sign_in(page, acme.token, "tenants/acme/connectors")

    def choose(file):
        with page.expect_file_chooser() as chooser:
            press(page, "Upload a component…")
        chooser.value.set_files(file)

    choose({"name": "notes.wasm", "mimeType": "application/wasm", "buffer": b"no component"})
    refusal = acme.call("POST", "/inspect", b"no component").json["error"]
    expect(page.locator(".notice.bad")).to_have_text(refusal)

    choose(UNRULY)
    roles = panel(page, "Review unruly.wasm").locator("summary")
    expect(roles).to_contain_text(["decoder unruly 1.0.0", "transform unruly 1.0.0"])

    choose(PROBE)
    review = panel(page, "Review http_probe.wasm")
    expect(review).to_contain_text("http HTTP requests")
    expect(review).to_contain_text("sink http_probe 1.0.0 Posts records as lines")
    expect(review.get_by_role("cell", name="url required")).to_be_visible()
    assert acme.call("GET", "/connectors").json == []

    review.get_by_label("Name").fill("probe")
    press(review, "Upload")
    expect(rows(page, "Connectors")).to_contain_text([hashlib.sha256(PROBE.read_bytes()).hexdigest()])
    press(page, "probe")
    expect(panel(page, "Connector probe")).to_contain_text("http HTTP requests")

    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text("No connectors have been uploaded.")).to_be_visible()


def test_quota_use_follows_what_the_tenant_does(daemon, page):
    tenant = daemon.tenant("small", pipelines=4, disk_bytes=8 << 20)
    sign_in(page, tenant.token, "tenants/small/quotas")
    pipelines, disk = (page.get_by_role("meter", name=name) for name in ["Pipelines", "Disk"])
    expect(pipelines).to_contain_text("0 of 4")
    expect(page.get_by_role("meter", name="Cores")).to_contain_text("no cap")
    expect(panel(page, "Policy")).to_contain_text("127.0.0.1")

    tenant.upload("orders.jsonl", '{"id": 1}\n')
    tenant.upload("ballast", bytes(2 << 20))
    tenant.put("orders", ORDERS)
    expect(pipelines).to_contain_text("1 of 4")
    expect(pipelines.locator("rect")).to_have_attribute("width", "25%")
    expect(disk).to_contain_text("2 MiB of 8 MiB")


def test_a_read_only_token_gets_no_controls(acme, page):
    acme.put("orders", ORDERS)
    acme.upload("connectors/probe.wasm", PROBE.read_bytes())
    acme.until("orders", "done")
    sign_in(page, acme.new_token("read_only"), "tenants/acme/connectors")
    buttons = page.get_by_role("main").get_by_role("button")
    expect(buttons).to_have_text(["probe"])
    expect(page.get_by_role("link", name="New pipeline")).to_have_count(0)

    page.goto("/#/tenants/acme/pipelines/orders/dead-letters")
    expect(rows(page, "Dead letters")).to_have_count(1)
    expect(buttons).to_have_text(["Refresh"])

    follow(page, "Definition")
    expect(file_box(page)).to_have_value(ORDERS)
    expect(file_box(page)).not_to_be_editable()
    expect(buttons).to_have_count(0)


def test_a_tenants_text_stays_text_on_the_operators_screen(daemon, acme, page):
    def expect_text(place, text=HOSTILE):
        expect(place.filter(has_text=text).first).to_be_visible()
        expect(page.locator("s, main img, body script")).to_have_count(0)

    records = [{"id": "1", HOSTILE: HOSTILE_SCRIPT}, {"id": HOSTILE}]
    acme.upload("hostile.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    strict = {
        "source": {"file": {"path": "hostile.jsonl"}},
        "decode": {"json": {"columns": {"id": "text", HOSTILE: "text"}}},
        "transform": [{"sql": f'SELECT CAST(id AS INT) AS id, "{HOSTILE}" FROM input'}],
        "sinks": {HOSTILE: {"discard": {}}},
    }
    text = f"# {HOSTILE_SCRIPT}\n" + json.dumps({**strict, "on_error": {"dead_letter": LETTERS}}, indent=1)
    acme.put("lenient", text)
    acme.put("strict", strict)
    acme.until("lenient", "done")

    sign_in(page, daemon.admin)
    expect_text(rows(page, "Pipelines"))
    follow(page, "strict")
    expect_text(page.locator(".notice"))

    page.goto("/#/tenants/acme/pipelines/lenient")
    expect_text(panel(page, "Sample rows").locator("th"))
    expect_text(rows(page, "Sample rows"), HOSTILE_SCRIPT)
    expect_text(stage(page, "Decoder json"))
    expect_text(stage(page, f"Sink {HOSTILE}").locator("strong"))
    follow(page, "Dead letters")
    expect_text(rows(page, "Dead letters").locator("td:nth-child(5)"))
    expect_text(rows(page, "Dead letters").locator("code"))
    follow(page, "Logs")
    expect_text(rows(page, "Logs"))

    follow(page, "Definition")
    expect(file_box(page)).to_have_value(text)
    expect_text(page.locator(".lines"), HOSTILE_SCRIPT)
    file_box(page).fill(f"{HOSTILE}: 1\n{ORDERS}")
    expect_text(verdict(page))
    file_box(page).fill(ORDERS)
    press(page, "Review and save")
    expect_text(page.get_by_role("dialog"), HOSTILE_SCRIPT)


def test_refreshes_keep_typing_and_selections_and_stop_in_a_hidden_tab(acme, watched, page):
    acme.put("orders", ORDERS)
    sign_in(page, acme.token, "tenants/acme")
    listed, search = rows(page, "Pipelines"), page.get_by_label("Filter pipelines")
    search.press_sequentially("ord")
    acme.put("orders2", ORDERS)
    expect(listed).to_have_count(2)
    page.keyboard.type("ers")
    expect(search).to_have_value("orders")

    page.get_by_role("link", name="orders2").select_text()
    acme.call("DELETE", "/pipelines/orders2")
    expect(page.get_by_text("of 1 pipeline")).to_be_visible()
    assert page.evaluate("getSelection().toString()") == "orders2"
    page.get_by_role("heading", name="acme").click()
    expect(listed).to_have_count(1)

    # A browser without a window never hides a tab by itself.
    set_hidden = """(value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden, True)
    page.wait_for_timeout(300)
    watched.requests.clear()
    acme.put("orders3", ORDERS)
    page.wait_for_timeout(POLL_MS)
    assert watched.requests == []
    page.evaluate(set_hidden, False)
    expect(listed).to_have_count(2)


def test_an_outage_is_announced_until_it_ends(acme, watched, page):
    sign_in(page, acme.token)
    expect(page.get_by_role("article", name="acme")).to_be_visible()
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The daemon cannot be reached.")
    expect(page.get_by_role("article", name="acme")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()
    watched.faults[:] = [fault for fault in watched.faults if "ERR_INTERNET_DISCONNECTED" not in fault]
