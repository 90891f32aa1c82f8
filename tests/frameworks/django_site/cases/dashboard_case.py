"""The dashboard in Django's URLs."""

import html
import re

from django.contrib.auth.models import User
from django.test import Client, TestCase
from django.urls import reverse

from pgqueue.django import client

FORM = "application/x-www-form-urlencoded"


class Dashboard(TestCase):
    def browser(self, **flags):
        browser = Client(enforce_csrf_checks=True)
        browser.force_login(User.objects.create(username=str(flags), **flags))
        return browser

    def test_only_active_superusers_get_in(self):
        assert self.client.get("/ops/jobs/").status_code == 403
        assert self.browser(is_staff=True).get("/ops/jobs/").status_code == 403
        assert self.browser(is_superuser=True, is_active=False).get("/ops/jobs/").status_code == 403
        assert self.browser(is_superuser=True).get("/ops/jobs/").status_code == 200
        assert reverse("pgqueue-dashboard") in ("/ops/jobs/", "/open/")

    def test_links_stay_under_the_prefix(self):
        browser, job = self.browser(is_superuser=True), client.enqueue("shown_kind")
        page = browser.get(f"/ops/jobs/jobs/{job.id}")
        assert "shown_kind" in page.text
        assert "Content-Security-Policy" in page
        links = set(re.findall('(?:href|src)="(/[^"]*)"', html.unescape(page.text)))
        assert links and all(link.startswith("/ops/jobs/") for link in links)
        assert {browser.get(link).status_code for link in links} == {200}

    async def test_it_is_served_under_asgi(self):
        await self.async_client.aforce_login(await User.objects.acreate(username="ada"))
        assert (await self.async_client.get("/open/")).status_code == 200

    def test_a_write_must_come_from_the_same_origin(self):
        browser, job = self.browser(is_superuser=True), client.enqueue("job")

        def cancel(prefix, origin):
            form = f"action=cancel&id={job.id}"
            browser.post(f"{prefix}/do/jobs", form, FORM, headers={"Origin": origin})
            return client.get(job.id).state

        assert cancel("/ops/jobs", "https://elsewhere.example") == "available"
        assert cancel("/open", "http://testserver") == "available"
        assert cancel("/ops/jobs", "http://testserver") == "cancelled"
        assert [entry.actor for entry in client.actions()] == [User.objects.get().username]
