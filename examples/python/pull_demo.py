"""python3 pull_demo.py RIPEN_URL DATABASE_URL [LEASE]. Writes a row for each reminder of the kind `credit`."""
import os
import sys
import psycopg2
from ripen_pull import work


def credit(reminder, tx):
    tx.execute("insert into credits values (%s, %s)", [reminder["id"], reminder["payload"]["cents"]])


url, database_url, lease = (sys.argv[1:] + ["30s"])[:3]
db = psycopg2.connect(database_url)
with db, db.cursor() as tx:
    tx.execute("create table if not exists credits (id text, cents integer check (cents > 0))")
work(url, "wallet", ["credit"], db, credit, os.environ["RIPEN_HTTP_TOKEN"], lease)
