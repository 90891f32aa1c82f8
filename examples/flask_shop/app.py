"""A shop that takes orders over HTTP, sends receipts, and ships or refunds from jobs.

export FLASK_WEBHOOK_SECRET=$(openssl rand -hex 16)
flask create-tables
flask add-operator ada
flask pgqueue migrate
flask pgqueue work &
gunicorn --preload --workers 2 'app:create_app()' &
curl -d email=ada@example.com -d quantity=2 http://127.0.0.1:8000/orders
curl -H "Secret: $FLASK_WEBHOOK_SECRET" -d order=1 -d reference=pay-1 http://127.0.0.1:8000/payments

Sign in at http://127.0.0.1:8000/ to see the dashboard, and sign out there too.

It uses instance/shop.db, unless FLASK_SQLALCHEMY_DATABASE_URI names another database.
"""

import secrets
from datetime import timedelta

import click
from flask import (
    Blueprint,
    Flask,
    Response,
    abort,
    current_app,
    redirect,
    render_template,
    request,
    session,
)
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.orm import Mapped, mapped_column
from werkzeug.security import check_password_hash, generate_password_hash

from pgqueue import current_job
from pgqueue.flask import PgQueue
from pgqueue.web import Access

db = SQLAlchemy()
queue = PgQueue()
shop = Blueprint("shop", __name__, cli_group=None)


def create_app(**config):
    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite:///shop.db"
    app.config["SECRET_KEY"] = secrets.token_hex()  # set FLASK_SECRET_KEY to outlast a restart
    app.config["WEBHOOK_SECRET"] = secrets.token_hex()  # the payment provider sends it
    app.config.from_prefixed_env()
    app.config.update(config)
    db.init_app(app)
    queue.init_app(app)
    app.register_blueprint(shop)
    app.register_blueprint(queue.dashboard(authorize=authorize), url_prefix="/jobs")
    return app


def authorize(request):
    """Look the operator up for each request, so that deleting one ends their sessions."""
    operator = db.session.get(Operator, session.get("name", ""))
    return operator and Access(operator.name)


class Order(db.Model):
    id: Mapped[int] = mapped_column(primary_key=True)
    email: Mapped[str]
    quantity: Mapped[int]
    receipts_sent: Mapped[int] = mapped_column(default=0)
    status: Mapped[str] = mapped_column(default="placed")


class Operator(db.Model):
    name: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]


@queue.mux.task(queue="mail")
def send_receipt(order_id: int) -> None:
    order = db.session.get_one(Order, order_id)
    print(f"Receipt for {order.quantity} to {order.email}")
    order.receipts_sent += 1
    current_job().complete_in(db.session)  # the count and the job's completion commit together
    db.session.commit()


def move(order_id: int, old: str, new: str) -> bool:
    """Change an order's status, if it still has the old one."""
    change = db.update(Order).filter_by(id=order_id, status=old).values(status=new)
    return db.session.execute(change).rowcount == 1


@queue.mux.task
def fulfil(order_id: int) -> list[str]:
    """It holds no thread while it waits, and runs again from the top each time that it wakes."""
    job = current_job()
    job.undo("call-off", call_off.request(order_id))
    job.wait_for(f"paid:{order_id}", timeout=timedelta(days=3))
    parcels = job.step("pack", lambda: db.session.get_one(Order, order_id).quantity)
    labels = job.map("labels", [print_label.request(order_id, n) for n in range(parcels)])
    job.wait("cool-off", timedelta(hours=1))  # until then, cancelling the job refunds the order
    move(order_id, "paid", "shipped")
    job.complete_in(db.session, labels)
    db.session.commit()
    return labels


@queue.mux.task(queue="warehouse")
def print_label(order_id: int, parcel: int) -> str:
    return f"{order_id}-{parcel + 1}"


@queue.mux.task
def call_off(order_id: int) -> None:
    """Runs if fulfil is cancelled or dies, whether or not the order has been paid."""
    if not move(order_id, "placed", "cancelled") and move(order_id, "paid", "refunded"):
        print(f"Refund for order {order_id}")  # a provider would take the id as idempotency key
    db.session.commit()


def charge(order):
    if order.quantity > 10:
        abort(Response("card declined", 402))


@shop.post("/orders")
def place_order():
    quantity = request.form.get("quantity", 0, type=int)
    if not 0 < quantity < 1000:
        abort(400, "quantity must be from 1 to 999")
    order = Order(email=request.form["email"], quantity=quantity)
    db.session.add(order)
    db.session.flush()  # gives it an id
    send_receipt.using(conn=db.session).enqueue(order.id)
    fulfil.using(conn=db.session).enqueue(order.id)
    charge(order)  # if this fails, there is neither an order nor a job
    db.session.commit()
    return {"id": order.id}, 201


@shop.post("/payments")
def payment_webhook():
    """The provider may call it twice, early, or after the order was called off."""
    secret = str(current_app.config["WEBHOOK_SECRET"])
    if not secrets.compare_digest(request.headers.get("Secret", "").encode(), secret.encode()):
        abort(403)
    order = db.get_or_404(Order, request.form.get("order", 0, type=int))
    if move(order.id, "placed", "paid"):
        queue.client.signal(f"paid:{order.id}", request.form["reference"], conn=db.session)
    db.session.commit()
    return {"status": order.status}, 409 if order.status == "cancelled" else 200


@shop.get("/orders/<int:id>")
def show_order(id):
    order = db.get_or_404(Order, id)
    return {
        "quantity": order.quantity,
        "receipts_sent": order.receipts_sent,
        "status": order.status,
    }


@shop.route("/", methods=["GET", "POST"])
def sign_in():
    if request.method == "POST":
        operator = db.session.get(Operator, request.form["username"])
        if operator and check_password_hash(operator.password_hash, request.form["password"]):
            session["name"] = operator.name
            return redirect("/jobs/")
    return render_template("sign_in.html", access=authorize(request))


@shop.post("/sign-out")
def sign_out():
    session.clear()
    return redirect("/")


@shop.cli.command()
@click.argument("name")
@click.password_option()
def add_operator(name, password):
    db.session.merge(Operator(name=name, password_hash=generate_password_hash(password)))
    db.session.commit()


@shop.cli.command()
def create_tables():
    db.create_all()
