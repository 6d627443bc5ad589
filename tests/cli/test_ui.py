"""The real MLflow server: as the UI in a browser, and as a tracking server that fails."""

import shutil
import socket
from contextlib import contextmanager
from http.client import HTTPConnection
from threading import Thread

import psutil
import pytest

from tests.cli.workspaces import LABELS, assert_mirrored, runs_in_database, stored, table
from tests.commands import finish, free_port, invoke, lenet_bench, start, wait_until


@contextmanager
def ui(workspace, port):
    """The command, and the address that it prints."""
    process = start("ui", "--port", port, cwd=workspace)
    try:
        address = process.stdout.readline().strip()
        assert address, process.communicate()
        yield process, address
    finally:
        process.terminate()
        process.wait()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_laptops_screen_shows_labels_means_and_verdicts_also_after_reload_and_back(finished):
    from playwright.sync_api import expect, sync_playwright

    means = [f"{mean:.2f}" for mean in table(finished, "summary")["mean"]]
    results = ("test_error_mean", *means, table(finished, "comparisons").verdict[0], "baseline")

    def assert_results_are_shown():
        for label in LABELS:
            page.get_by_role("link", name=label, exact=True).wait_for()
        for text in results:
            cell = page.get_by_text(text, exact=True).first
            expect(cell).to_be_in_viewport(ratio=0.9, timeout=300_000)

    port = free_port()
    with ui(finished, port) as (process, address), sync_playwright() as playwright:
        server = psutil.Process(process.pid)
        listening = [c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"]
        assert listening == ["127.0.0.1"]
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[only_loopback]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(300_000)
        page.route("**/ajax-api/**/assistant/**", lambda route: route.abort())
        page.goto(address)
        assert_results_are_shown()
        page.reload()
        assert_results_are_shown()
        page.get_by_role("link", name=LABELS[0], exact=True).click()
        page.get_by_role("link", name="The report").wait_for()
        page.go_back()
        assert_results_are_shown()

        # A page of another site, whose name has been pointed at this machine, gets no answer.
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/lenet-bench/1", headers={"Host": "elsewhere.invalid"})
        assert connection.getresponse().status == 403

        assert not server.children()
        process.terminate()
        finish(process)


def test_a_server_that_is_down_or_dies_midway_costs_a_warning(
    finished, fresh, no_figures, monkeypatch
):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "300")  # for a busy machine
    port = free_port()
    run = ("run", "small.yaml", "--name", "remote", "--seeds", 8, "--workers", 1)
    run += ("--tracking-uri", f"http://me:secret@127.0.0.1:{port}")

    down = invoke(*run, cwd=fresh)
    assert down.stderr.count(f"warning: cannot log to MLflow at http://127.0.0.1:{port}") == 1
    assert "secret" not in down.stderr
    trained = stored(fresh)
    assert len(trained) == 16

    before = runs_in_database(finished)
    with ui(finished, port) as (server, _):

        def kill_midway():
            wait_until(lambda: runs_in_database(finished) > before + 2)
            server.kill()

        killer = Thread(target=kill_midway, daemon=True)
        killer.start()
        assert invoke(*run, cwd=fresh).stderr.count("warning: cannot log to MLflow") == 1
        killer.join()
    assert runs_in_database(finished) < before + 18

    with ui(finished, port):
        assert "warning" not in invoke(*run, cwd=fresh).stderr
    assert_mirrored(fresh, server=finished, study="remote")
    assert stored(fresh) == trained
    assert not (fresh / "mlflow.db").exists()


def test_an_empty_workspace_an_unknown_study_and_a_busy_port_are_named(finished, fresh):
    assert "no runs are logged in" in invoke("ui", cwd=fresh, status=2).stderr
    assert not (fresh / "mlflow.db").exists()
    (fresh / "mlflow.db").write_text("not a database" * 100)
    refusal = lenet_bench("ui", cwd=fresh, status=2).stderr
    assert "it is damaged" in refusal and "delete" not in refusal
    assert 'did you mean "small"' in lenet_bench("ui", "smal", cwd=finished, status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = invoke("ui", "--port", port, cwd=finished, status=2)
    assert f"cannot listen on port {port}" in result.stderr
