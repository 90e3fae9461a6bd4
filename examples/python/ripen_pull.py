"""A worker that pulls reminders over HTTP. Each effect commits once, together with its idempotency key."""
import json
import signal
import threading
import urllib.request


def work(url, group, kinds, db, handle, token, lease="30s"):
    def call(method, path, body):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        request = urllib.request.Request(f"{url}/v1/groups/{group}{path}", json.dumps(body).encode(), headers, method=method)
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)

    def attempt(item):
        try:
            with db, db.cursor() as tx:  # Commits at the end, and rolls back on an exception.
                tx.execute("insert into handled values (%s, %s) on conflict do nothing", [group, item["idempotencyKey"]])
                if tx.rowcount == 1:
                    handle(item, tx)
            return {"receipt": item["receipt"], "outcome": "done"}
        except Exception as error:
            if db.closed:  # Not this reminder's fault. Its lease runs out, and it comes again.
                raise
            return {"receipt": item["receipt"], "outcome": "retry", "error": repr(error)[:1000]}

    with db, db.cursor() as tx:
        tx.execute("create table if not exists handled (group_name text, key text, primary key (group_name, key))")
    call("PUT", "", {"kinds": kinds})
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):  # The batch in hand is finished first.
        signal.signal(number, lambda *_: stopping.set())
    while not stopping.is_set():
        items = call("POST", "/receive", {"max": 100, "wait": "5s", "lease": lease})["items"]
        if items:
            call("POST", "/settle", {"items": [attempt(item) for item in items]})
