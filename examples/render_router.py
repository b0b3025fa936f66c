"""Submits jobs to render-router over HTTP, with Python's standard library alone."""

import base64
import json
import os
import urllib.error
import urllib.parse
import urllib.request

OPEN_STATES = {"not-routed", "waiting", "held", "running", "retrying"}


class FarmError(Exception):
    """`receipts` has one for each job if only some were refused."""

    def __init__(self, message, receipts=()):
        super().__init__(message)
        self.receipts = list(receipts)


class Farm:
    """The address defaults to RENDER_URL, and the login to NATS_USER and NATS_PASSWORD, or NATS_TOKEN."""

    def __init__(self, url=None, user=None, password=None, token=None):
        self._url = (url or os.environ.get("RENDER_URL") or "http://127.0.0.1:9464").rstrip("/")
        user, token = user or os.environ.get("NATS_USER"), token or os.environ.get("NATS_TOKEN")
        pair = f"{user}:{password or os.environ.get('NATS_PASSWORD', '')}".encode()
        self._login = f"Basic {base64.b64encode(pair).decode()}" if user else token and f"Bearer {token}"
        # A workstation's web proxy must not see the login.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def submit(self, jobs, tier=None, priority=None, key=None):
        """Returns a receipt for each job. Under one `key`, it is safe to repeat."""
        body = json.dumps([jobs] if isinstance(jobs, dict) else list(jobs), allow_nan=False).encode()
        headers = {"Idempotency-Key": key} if key else {}
        return self._call("jobs", {"tier": tier, "priority": priority}, body, headers)

    def wait(self, job_id):
        """Returns the job's record once it has ended."""
        while True:
            record = self._call("jobs/" + urllib.parse.quote(job_id, safe=""), {"wait": "30s"})
            if record["state"] not in OPEN_STATES:
                return record

    def _call(self, path, query, body=None, headers=None):
        query = urllib.parse.urlencode({name: value for name, value in query.items() if value is not None})
        headers = {"Content-Type": "application/json", **(headers or {})}
        request = urllib.request.Request(f"{self._url}/api/{path}?{query}", body, headers)
        if self._login:
            request.add_unredirected_header("Authorization", self._login)
        try:
            with self._opener.open(request, timeout=120) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            answer = json.load(error) if error.headers.get_content_type() == "application/json" else {}
            if isinstance(answer, dict):
                raise FarmError(answer.get("error", f"The router answers {error.code}.")) from None
            problems = [each.get("detail") or each["error"] for each in answer if "stream" not in each]
            raise FarmError(f"{len(problems)} of {len(answer)} jobs not accepted: {problems[0]}", answer) from None
        except OSError as error:
            raise FarmError(f"Cannot reach the router ({error}).") from None
