"""What a slash command works with."""

from __future__ import annotations

from tui_agent.frontends.tui.draft import Draft
from tui_agent.frontends.tui.keymap import Keymap
from tui_agent.frontends.tui.other_sessions import OtherSessions
from tui_agent.frontends.tui.panel_list import PanelList
from tui_agent.frontends.tui.session_view import SessionView
from tui_agent.frontends.tui.terminal import Terminal
from tui_agent.frontends.tui.ui import Ui
from tui_agent.frontends.tui.views.stack import ViewStack
from tui_agent.protocol.client import SessionClient
from tui_agent.system.component import Component


class Context(Component, kw_only=True):
    client: SessionClient
    ui: Ui
    session: SessionView
    views: ViewStack
    draft: Draft
    panel_list: PanelList
    others: OtherSessions
    keymap: Keymap
    terminal: Terminal
