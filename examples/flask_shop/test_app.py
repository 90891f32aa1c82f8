from datetime import timedelta

import pytest
from app import Operator, Order, create_app, db, fulfil, queue

from pgqueue.testing import advance_time, assert_waiting


@pytest.fixture
def web(tmp_path):
    """A browser, after an order for two."""
    app = create_app(SQLALCHEMY_DATABASE_URI=f"sqlite:///{tmp_path}/shop.db", WEBHOOK_SECRET="s")
    with app.app_context():
        db.create_all()
        queue.client.migrate()
        web = app.test_client()
        web.post("/orders", data={"email": "ada@example.com", "quantity": 2})
        work()
        yield web


def work(**later):
    advance_time(queue.client, timedelta(**later))
    queue.worker().work_inline()
    db.session.expire_all()
    return db.session.get_one(Order, 1)


def pay(web, secret="s"):
    payment = {"order": 1, "reference": "pay-1"}
    return web.post("/payments", data=payment, headers={"Secret": secret}).status_code


def test_an_order_gets_a_receipt(web):
    assert work().receipts_sent == 1


def test_a_paid_order_is_shipped(web):
    [id] = queue.client.ids(kind=fulfil)
    assert_waiting(queue.client, id, signal="paid:1")
    assert [pay(web, "wrong"), pay(web), pay(web)] == [403, 200, 200]
    assert (work().status, work(hours=1).status) == ("paid", "shipped")
    assert fulfil.result(id) == ["1-1", "1-2"]


def test_an_order_that_is_cancelled_in_time_is_refunded(web):
    pay(web)
    work()
    queue.client.cancel(*queue.client.ids(kind=fulfil))
    assert work().status == "refunded"


def test_a_payment_after_three_days_is_refused(web):
    assert work(days=3).status == "cancelled"
    assert pay(web) == 409


def test_an_operator_who_is_deleted_is_shut_out(web):
    db.session.add(ada := Operator(name="ada", password_hash=""))
    db.session.commit()
    with web.session_transaction() as session:
        session["name"] = "ada"
    assert web.get("/jobs/log").status_code == 200
    db.session.delete(ada)
    db.session.commit()
    assert web.get("/jobs/log").status_code == 403
