"""Fetches Debian's Chromium into .cache, for the tests of the status page."""

import os
import shutil
from pathlib import Path

from debian_packages import SetupError, say

# As tests/support/browser.py looks for them.
NAMES = ("chromium", "chromium-browser", "google-chrome")
PACKAGES = ("chromium", "chromium-common", "fonts-dejavu-core")
NO_CHROMIUM = f"The apt sources offer no Chromium (Ubuntu's is a snap); put one of {', '.join(NAMES)} on PATH"
# Without a font the browser cannot lay out text, and a bare machine has neither a font nor this file.
FONTS_CONF = """\
<fontconfig>
  <dir prefix="relative">../usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>
"""


def set_up_browser(archive, folder: Path, required):
    path = f"{os.environ.get('NODEAGENT_LAB_PATH', '')}:{folder}:{os.environ.get('PATH', '')}".strip(":")
    if any(shutil.which(name, path=path) for name in NAMES):
        return
    if not archive.offers("chromium-common"):
        if required:
            raise SetupError(NO_CHROMIUM)
        say(f"the browser tests will be skipped. {NO_CHROMIUM}")
        return
    archive.unpack([*PACKAGES, *archive.absent_libraries(["chromium"])])
    # libpulse names the installed place of its private library.
    for library in archive.root.glob("usr/lib/*/pulseaudio/libpulsecommon*.so"):
        shutil.copy(library, library.parent.parent)
    fonts = archive.root / "fontconfig"
    fonts.mkdir(exist_ok=True)
    (fonts / "fonts.conf").write_text(FONTS_CONF)
    # Not usr/bin/chromium: that script too knows only the installed place.
    program = archive.root / "usr/lib/chromium/chromium"
    archive.expose(program, folder / "chromium", variables={"FONTCONFIG_PATH": [fonts]})
