"""A cart that takes items until checkout or a timeout, and shows its status on a web page.

From this folder, run ``flask -A cart pgqueue migrate``. Then run ``flask -A cart pgqueue work`` and
``flask -A cart run`` side by side.
"""

import secrets
from datetime import UTC, datetime, timedelta

from flask import Flask, abort, redirect, render_template_string, request

import pgqueue
from pgqueue.flask import PgQueue

PRICES = {"tea": 4, "cake": 7}
OPEN_FOR = timedelta(hours=1)
#: Each wake-up replays a job's earlier messages, so after this many the cart goes on in a new job.
MESSAGES_PER_JOB = 200

PAGE = """<!doctype html>
<title>Your cart</title>
<meta http-equiv="refresh" content="2">
<h1>Your cart is {{ status }}</h1>
<ul>{% for item, count in items.items() %}<li>{{ count }} of {{ item }}</li>{% endfor %}</ul>
{% if receipt %}<p>Receipt: {{ receipt }}</p>{% endif %}
{% if status == "open" %}
<form method="post">
  <input type="hidden" name="token" value="{{ token }}">
  {% for choice in choices %}
  <button name="choice" value="{{ choice }}">{{ choice }}</button>
  {% endfor %}
</form>
{% endif %}"""

app = Flask(__name__)
app.config["PGQUEUE_DATABASE_URL"] = "sqlite:///cart.db"
app.config.from_prefixed_env()
queue = PgQueue(app)


@queue.mux.task
def keep_cart(cart: str, closes_at: datetime, items: dict[str, int]) -> None:
    job = pgqueue.current_job()
    job.publish("status", "open")
    for n in range(MESSAGES_PER_JOB):
        job.publish("items", items)
        try:
            choice = job.receive(f"choice-{n}", f"cart:{cart}", timeout=closes_at)
        except pgqueue.WaitTimeout:
            job.publish("status", "abandoned")
            return
        if choice == "checkout":
            job.publish("status", "being paid for")
            job.publish("receipt", job.step("charge", lambda: charge(cart, items)))
            job.publish("status", "paid for")
            return
        items[choice] = items.get(choice, 0) + 1
    # Messages wait in the mailbox meanwhile. The key keeps a rerun from adding a second successor.
    once = pgqueue.Unique(key=f"after:{job.id}", period=timedelta(days=30))
    successor = keep_cart.using(tags=job.tags, unique=once)
    job.step("continue", lambda: successor.enqueue(cart, closes_at, items).id)


def charge(cart: str, items: dict[str, int]) -> str:
    """A real provider would take the cart as its idempotency key."""
    return f"{sum(PRICES[item] * count for item, count in items.items())} euros for cart {cart}"


@app.get("/")
def home():
    return '<!doctype html><title>Shop</title><form method="post"><button>Start a cart</button>'


@app.post("/")
def start_cart():
    cart = secrets.token_hex(16)
    keep_cart.using(tags=[f"cart:{cart}"]).enqueue(cart, datetime.now(UTC) + OPEN_FOR, {})
    return redirect(f"/carts/{cart}", 303)


def shown(cart: str) -> dict:
    """What the cart's newest job has published, or else the one before it."""
    ids = queue.client.ids(tags=f"cart:{cart}", limit=2) if cart.isalnum() else []
    values = {"status": "open", "items": {}}
    for id in reversed(ids or abort(404)):
        values |= queue.client.published(id)
    return values


@app.get("/carts/<string(length=32):cart>")
def show_cart(cart: str):
    choices = [*PRICES, "checkout"]
    return render_template_string(PAGE, **shown(cart), choices=choices, token=secrets.token_hex(8))


@app.post("/carts/<string(length=32):cart>")
def choose(cart: str):
    choice, token = request.form["choice"], request.form["token"]
    if choice not in (*PRICES, "checkout") or not (token.isalnum() and len(token) == 16):
        abort(400)
    if shown(cart)["status"] == "open":
        # With the id, a double click counts once.
        queue.client.send(f"cart:{cart}", choice, id=f"{choice}:{token}", tags=[f"cart:{cart}"])
    return redirect(request.path, 303)
