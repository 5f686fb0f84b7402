"""Steps on the web page that several tests share."""

WAIT_TIMEOUT_MS = 60_000
HTML_NAME = "<img src=x>Zoë"  # a participant's name, which must be displayed as text
FIND_SPLIT_WORDS = """body => {
    const splitWords = [];
    const walker = document.createTreeWalker(body, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode()); ) {
        for (const match of node.data.matchAll(/[\\w.]+/g)) {
            const range = new Range();
            range.setStart(node, match.index);
            range.setEnd(node, match.index + match[0].length);
            if (range.getClientRects().length > 1) splitWords.push(match[0]);
        }
    }
    return splitWords;
}"""


def start_manual_session(page, url, button, name=HTML_NAME):
    page.goto(url)
    page.fill("#name", name)
    page.click(button)


def wait_for_text(page, selector, text):
    """Wait until the element contains `text`.

    This polls every animation frame; Playwright's `expect` backs off to one poll a second.
    """
    page.wait_for_function(
        "([selector, text]) => document.querySelector(selector).textContent.includes(text)",
        arg=[selector, text],
        timeout=WAIT_TIMEOUT_MS,
    )
