import asyncio
import subprocess
import sys
import tomllib
from unittest.mock import Mock

import pytest
import streamlit as st
from streamlit import net_util
from streamlit.web.server import server_util

from cts_core.storage import APP_ROOT
from cts_core.ui import server


def start_up():
    async def enter():
        async with server.lifespan(None):
            pass

    asyncio.run(enter())


@pytest.fixture
def look_ups(monkeypatch):
    monkeypatch.setattr("webbrowser.open", Mock())
    for name in ("get_external_ip", "get_internal_ip"):
        monkeypatch.setattr(net_util, name, Mock(return_value=None))
    return net_util.get_external_ip, net_util.get_internal_ip


def test_streamlit_alone_would_look_up_the_public_address(look_ups):
    server_util.is_url_from_allowed_origins("http://elsewhere.invalid")
    assert all(each.called for each in look_ups)


def test_a_cross_origin_handshake_is_refused_without_any_look_up(look_ups):
    start_up()
    assert not server_util.is_url_from_allowed_origins("http://elsewhere.invalid")
    assert not any(each.called for each in look_ups)


def test_the_settings_keep_everything_on_this_computer():
    settings = tomllib.loads((APP_ROOT / ".streamlit/config.toml").read_text())
    assert settings["server"]["address"] == "127.0.0.1"
    assert settings["server"]["allowedHosts"] == ["localhost", "127.0.0.1"]
    assert not settings["server"]["showEmailPrompt"] and not settings["browser"]["gatherUsageStats"]
    assert not settings["client"]["showErrorLinks"] and settings["client"]["showErrorDetails"] == "none"


def test_an_unexpected_error_shows_none_of_its_text(monkeypatch):
    monkeypatch.setattr(st, "error", shown := Mock())
    assert server.explain(KeyError("patient 4711"))
    assert "4711" not in shown.call_args.args[0]


@pytest.mark.slow
def test_the_pages_wait_for_no_heavy_library():
    script = (
        "import importlib, pkgutil, sys, cts_core.ui as ui\n"
        "for module in pkgutil.walk_packages(ui.__path__, 'cts_core.ui.'): importlib.import_module(module.name)\n"
        "print([name for name in ('torch', 'xgboost', 'sklearn', 'matplotlib', 'scipy.stats') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=APP_ROOT).strip() == "[]"
