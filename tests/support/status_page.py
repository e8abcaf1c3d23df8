"""The status page of an agent, through `nodeagent ui`.

with opened(browser, agent.socket) as page:      fails if the page threw, or asked another host
with simulated_agent(folder, *flags) as socket:  its manifests are in folder/manifests
"""

import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from nodeagent.testing import wait_until
from nodeagent.testing.agent import NODEAGENT


@contextmanager
def running(*arguments):
    with subprocess.Popen([*NODEAGENT, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def opened(browser, socket):
    with running("ui", "--socket", socket) as relay:
        address = relay.stdout.readline().strip()
        page = browser.open(address)
        page.address, page.relay = address, relay
        page.wait_for_text("#link", "Live")
        yield page
        assert page.complaints == []
        assert {urlsplit(url).netloc for url in page.requests} == {urlsplit(address).netloc}
        page.close()
    assert relay.returncode == 0


@contextmanager
def simulated_agent(folder, *flags):
    manifests, socket = folder / "manifests", folder / "agent.sock"
    manifests.mkdir()
    no_ports = ("--enable-server=false", "--read-only-port=0", "--healthz-port=0")
    with running("--simulated", "--pod-manifest-path", manifests, "--socket", socket, *no_ports, *flags):
        wait_until(socket.exists, "the agent's socket", 90)
        yield socket


def overflow(page):
    """Pixels by which the page, or a part of it that scrolls, is too wide."""
    return max(page.each("html, .body", "it.scrollWidth - it.clientWidth"))


def is_greyed(page, selector):
    """Whether it, or something around it, is drawn without colour."""
    greyed = """{
        while (it && getComputedStyle(it).filter == "none") it = it.parentElement;
        return Boolean(it);
    }"""
    return page.each(selector, greyed)[0]


def broken_chips(page):
    """Those that take more than one line, or reach out of their cell."""
    broken = """{
        const text = document.createRange();
        text.selectNodeContents(it);
        const beyond = it.getBoundingClientRect().right - it.parentElement.getBoundingClientRect().right;
        return (text.getClientRects().length > 1 || beyond > 1) && it.innerText;
    }"""
    return [text for text in page.each(".chip", broken) if text]
