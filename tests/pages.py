"""Reading a report's HTML."""

import base64

import lxml.html

MARKUP = '<img src=x onerror="document.title=1"></td>$\\frac$'


def downloads(page):
    links = lxml.html.fromstring(page).iterfind(".//section/a[@download]")
    return {link.get("download"): base64.b64decode(link.get("href").split(",")[1]).decode() for link in links}


def section(page, title):
    (found,) = lxml.html.fromstring(page).xpath("//section[h2 = $title]", title=title)
    return found


def verdict_of(page):
    return lxml.html.fromstring(page).get_element_by_id("verdict").text_content()


def rows(page, title):
    return [[cell.text_content() for cell in row] for row in section(page, title).xpath(".//tbody/tr")]
