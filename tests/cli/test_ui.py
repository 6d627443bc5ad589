"""The real MLflow server: as the UI in a browser, and as a tracking server that fails."""

import shutil
import signal
import socket
from contextlib import contextmanager, suppress
from threading import Thread

import psutil
import pytest

from tests.cli.workspaces import LABELS, assert_mirrored, runs_in_database, stored, table
from tests.commands import finish, free_port, invoke, start, wait_until


@contextmanager
def ui(workspace, port):
    """The command, its server's processes, and the page that it prints."""
    process = start("ui", "--port", port, cwd=workspace)
    try:
        page = process.stdout.readline().strip()
        assert page, process.communicate()
        yield process, psutil.Process(process.pid).children(recursive=True), page
    finally:
        process.terminate()
        process.wait()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_laptops_screen_shows_each_variants_label_as_text_its_mean_and_its_verdict(finished):
    from playwright.sync_api import expect, sync_playwright

    with ui(finished, free_port()) as (process, servers, address), sync_playwright() as playwright:
        listening = [
            c.laddr.ip for s in servers for c in s.net_connections() if c.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[only_loopback]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(300_000)
        page.route("**/ajax-api/**/assistant/**", lambda route: route.abort())
        page.goto(address)
        for label in LABELS:
            page.get_by_role("link", name=label, exact=True).wait_for()
        means = [f"{mean:.2f}" for mean in table(finished, "summary")["mean"]]
        for text in ("test_error_mean", *means, table(finished, "comparisons").verdict[0]):
            expect(page.get_by_text(text, exact=True).first).to_be_in_viewport(
                ratio=0.9, timeout=300_000
            )
        process.terminate()
        finish(process)
    assert not psutil.wait_procs(servers, timeout=60)[1]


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
    with ui(finished, port) as (_, servers, _):

        def kill_midway():
            wait_until(lambda: runs_in_database(finished) > before + 2)
            for server in servers:
                with suppress(psutil.NoSuchProcess):
                    server.send_signal(signal.SIGKILL)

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
    assert "delete it" in invoke("ui", cwd=fresh, status=2).stderr
    assert 'did you mean "small"' in invoke("ui", "smal", cwd=finished, status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = finish(start("ui", "--port", port, cwd=finished), 2)
    assert f"cannot listen on port {port}" in result.stderr
