"""The page that all reports are built on."""

from gbdtlaunch.common.page import Page
from gbdtlaunch.common.plotting import new_plot

MARKUP = '<b id="x">$\\nope$ & co'


def test_text_stays_text_in_every_part_of_a_page():
    page = Page(MARKUP, MARKUP, MARKUP)
    page.heading(MARKUP)
    page.paragraph(f"`{MARKUP}`")
    page.notes([MARKUP])
    page.preformatted(MARKUP)
    page.facts({MARKUP: MARKUP})
    page.table([[MARKUP], [MARKUP], [f"~{MARKUP}"]], dimmed=[1])
    with page.folded(MARKUP):
        page.bars([(MARKUP, 0.25)], longest=0.5)
    page.notes(["Column '`a`' is read as text."])
    pngs = page.plots({"plot": new_plot(MARKUP, MARKUP, MARKUP)[0]}, {"plot": MARKUP})

    html = page.content().decode()
    assert "<b " not in html
    assert html.count("&lt;b id=&quot;x&quot;&gt;") == 17
    assert "<code>&lt;b" in html
    assert "`a`" in html
    assert 'style="width:50.0%"' in html
    assert '<tr class="dimmed"><td><i>~' in html
    assert pngs["plot"].startswith(b"\x89PNG")
