"""The dashboard under a prefix, without a browser."""

from html.parser import HTMLParser

import werkzeug.test

from pgqueue import MoveToDlq, Mux, Request, Worker
from pgqueue.web import create_app

PREFIX = "/admin/queue"
PAGES = ["/", "/jobs", "/dead", "/workflows", "/schedules", "/workers", "/limits", "/log"]
PAGES += ["/kinds", "/groups"]
SAME_ORIGIN = {"Sec-Fetch-Site": "same-origin"}


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.status, self.source = response, response.status_code, response.text
        self.elements, self._pieces, self._starts = [], [], []
        self.feed(self.source)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self._starts.append(len(self._pieces))
        self.elements.append((tag, dict(attributes)))
        self._pieces.append(" " if tag in ("td", "dd", "dt", "p", "code", "li", "button") else "")

    def handle_data(self, data):
        self._pieces.append(data)

    def values(self, attribute, **having):
        return [
            attributes[attribute]
            for _, attributes in self.elements
            if attribute in attributes and having.items() <= attributes.items()
        ]

    def form_of(self, label):
        """The address and the fields that the first button with this label would send."""
        forms = []
        for (tag, attributes), start in zip(self.elements, self._starts, strict=True):
            text = "".join(self._pieces[start + 1 : start + 2])
            if tag == "form":
                address, fields = attributes["action"], {}
            elif tag == "select":
                select = attributes["name"]
            elif tag == "option" and "selected" in attributes:
                fields[select] = attributes.get("value", text)
            elif tag == "textarea":
                fields[attributes["name"]] = text
            elif tag == "input" and attributes.get("type") != "checkbox":
                fields[attributes["name"]] = attributes.get("value", "")
            elif tag == "button" and text.startswith(label):
                own = {attributes["name"]: attributes["value"]} if "name" in attributes else {}
                forms.append((attributes.get("formaction", address), fields | own))
        return forms[0]

    @property
    def among(self):
        """The jobs that the page has counted, as its form holds them."""
        [packed] = self.values("value", name="among")
        return packed

    @property
    def job_ids(self):
        return [int(id) for id in self.values("value", name="id", type="checkbox")]


class Site:
    def __init__(self, client, *, authorize=lambda request: True, **options):
        self.http = werkzeug.test.Client(create_app(client, authorize=authorize, **options))

    def open(self, path, **options):
        base_url = f"http://localhost{PREFIX}"
        return Page(self.http.open(path.removeprefix(PREFIX), base_url=base_url, **options))

    def get(self, path, **query):
        return self.open(path, query_string=query or None)

    def post(self, path, headers=SAME_ORIGIN, **form):
        """The page that a form leads to."""
        page = self.open(path, method="POST", data=form, headers=headers)
        return self.get(page.response.location) if page.status == 303 else page

    def submit(self, page, label, /, **typed):
        """Type into a page's form, and press its button."""
        address, fields = page.form_of(label)
        return self.post(address, **fields | typed)


def bury(client, reason, count=1, kind="charge", args=None, **options):
    """Make dead jobs, and return their ids. `reason` may be a function of the job."""
    mux = Mux()
    mux.handler(kind)(lambda job: MoveToDlq(reason(job) if callable(reason) else reason))
    enqueued = client.enqueue_many([Request(kind, args)] * count, **options)
    Worker(client, mux).drain()
    return [job.id for job in enqueued]
