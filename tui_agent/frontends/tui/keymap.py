"""Which key does what. `[keys]` in config.toml rebinds these by action name."""

from __future__ import annotations

from collections.abc import Mapping

# action: (keys, what /help says)
ACTIONS = {
    "send": ("enter", "Send, or queue during a turn"),
    "newline": ("shift+enter,ctrl+j,alt+enter,ctrl+enter", "New line; so do Ctrl-J, and \\ before Enter"),
    "interrupt": ("ctrl+c", "Cancel the turn; again: kill at once. Idle: clear the draft"),
    "back": ("escape", "Close the top view; with none open, cancel the turn"),
    # Not Ctrl or Alt with a letter: habit presses those, and tmux turns Esc before "actually" into Alt-A.
    "once": ("f6", "Answer the card with y, and keep the draft"),
    "always": ("f7", "Answer it with a"),
    "no": ("f8", "Answer it with n, or skip a question"),
    "project": ("f9", "Answer it with p"),
    "choice_1": ("alt+1", "Take a question's first choice; likewise up to 9"),
    **{f"choice_{number}": (f"alt+{number}", "") for number in range(2, 10)},
    "background": ("ctrl+b", "Move the running command to the background"),
    "tasks": ("ctrl+t", "Focus the panels of tasks, jobs and schedules"),
    "sessions": ("ctrl+s", "List the sessions: switch, answer a card or reply"),
    "panels": ("f2", "Hide or show the panels"),
    "leave": ("ctrl+],ctrl+right_square_bracket", "Leave a task's terminal, where every other key goes to its program"),
    "mode": ("shift+tab", "Cycle the permission mode: default, acceptEdits, plan"),
    "details": ("ctrl+o", "Cycle the detail of calls: normal, everything, one line each. A click opens one"),
    "find": ("ctrl+f", "Search the transcript"),
    "history": ("ctrl+r", "Search what you typed before"),
    "editor": ("ctrl+g", "Edit the draft in $VISUAL or $EDITOR"),
    "palette": ("ctrl+p", "Open the command palette"),
    "complete": ("tab", "Complete a /command or an @path, or expand a paste"),
    "previous": ("up", "Take back a queued message; else the previous input"),
    "next": ("down", "The next input"),
    "page_up": ("pageup", "Scroll up"),
    "page_down": ("pagedown", "Scroll down, and at the end open a long card full-screen"),
    "top": ("ctrl+home", "Go to the start of the transcript"),
    "bottom": ("ctrl+end", "Go to its end"),
    "paste_image": ("ctrl+v", "Attach the image on the clipboard"),
    "suspend": ("ctrl+z", "Go to the shell; `fg` comes back"),
    "quit": ("ctrl+d", "Quit, if the input is empty"),
}


class Keymap:
    def __init__(self, chosen: Mapping[str, str]) -> None:
        self.problems = [
            f"[keys] has no action {action!r}. The actions are: {', '.join(ACTIONS)}."
            for action in chosen
            if action not in ACTIONS
        ]
        self._actions = {
            key: action for action, (keys, _) in ACTIONS.items() if action not in chosen for key in keys.split(",")
        }
        for action in ACTIONS.keys() & chosen.keys():
            for key in filter(None, chosen[action].lower().replace(" ", "").replace("-", "+").split(",")):
                if _is_key(key):
                    self._actions[key] = action
                else:
                    self.problems.append(
                        f"[keys] {action}: {key!r} is no key that can be bound. Write it like ctrl+l or f2."
                    )
        self._actions["ctrl+c"] = "interrupt"  # whatever else is rebound, there is always a way to stop
        if "leave" not in self._actions.values():  # and a way out
            self._actions |= dict.fromkeys(ACTIONS["leave"][0].split(","), "leave")

    def action(self, key: str) -> str | None:
        return self._actions.get(key)

    def label(self, action: str) -> str:
        key = next((key for key, bound in self._actions.items() if bound == action), "unbound")
        return key.replace("escape", "esc").replace("+", "-")


def _is_key(key: str) -> bool:
    from textual.keys import Keys

    *modifiers, name = key.split("+")
    named = any(name == known.value for known in Keys)
    return set(modifiers) <= {"ctrl", "alt", "shift"} and (named or (bool(modifiers) and len(name) == 1))
