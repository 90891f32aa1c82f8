BEGIN TRANSACTION;
CREATE TABLE pgqueue_action_log (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    actor TEXT,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    outcome TEXT,
    key TEXT UNIQUE
);
CREATE TABLE pgqueue_activity (
    minute INTEGER,
    queue TEXT,
    state TEXT,
    jobs INTEGER NOT NULL,
    waited INTEGER NOT NULL,
    PRIMARY KEY (minute, queue, state)
);
INSERT INTO "pgqueue_activity" VALUES(1798912260000000,'default','completed',2,72);
INSERT INTO "pgqueue_activity" VALUES(1798912260000000,'default','dead',2,59);
INSERT INTO "pgqueue_activity" VALUES(1798912260000000,'default','cancelled',1,0);
INSERT INTO "pgqueue_activity" VALUES(1798912260000000,'default','retryable',2,0);
CREATE TABLE pgqueue_addition (
    job_id INTEGER NOT NULL,
    digest TEXT NOT NULL,
    added_id INTEGER NOT NULL,
    run TEXT NOT NULL,
    PRIMARY KEY (job_id, digest, added_id)
) WITHOUT ROWID;
CREATE TABLE pgqueue_cancellation (job_id INTEGER PRIMARY KEY, erase INTEGER);
CREATE TABLE pgqueue_edge (parent_id INTEGER NOT NULL, child_id INTEGER NOT NULL, state TEXT NOT NULL);
INSERT INTO "pgqueue_edge" VALUES(5,8,'satisfied');
INSERT INTO "pgqueue_edge" VALUES(13,14,'pending');
INSERT INTO "pgqueue_edge" VALUES(15,16,'pending');
INSERT INTO "pgqueue_edge" VALUES(19,20,'new');
CREATE TABLE pgqueue_encryption (name TEXT PRIMARY KEY, value TEXT);
INSERT INTO "pgqueue_encryption" VALUES('used',NULL);
INSERT INTO "pgqueue_encryption" VALUES('secret','enc1:3740649d:zHosVPLM6DDlL4WQGDQR+fKaoWI83BgFMhTd3X7zIS5BCFp1Ov3mMNLJD0tAHYUphUkjdlbQ0NW396BdVUvhn5FUf/qlTXH+jinTeCHFIeqq57JoO7lhJKr7ImmIWQ');
CREATE TABLE pgqueue_ended_worker (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    info TEXT NOT NULL,
    ending TEXT NOT NULL,
    exit TEXT,
    started_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL
);
INSERT INTO "pgqueue_ended_worker" VALUES(1,'host:20404','{"threads": 10, "schedules": [], "keys": ["3740649d"], "kinds": ["refund", "pack", "order"], "aliases": {}, "limits": {}, "host": "host", "pid": 20404, "queues": null}','stopped',NULL,1798912287343000,1798912287464000);
INSERT INTO "pgqueue_ended_worker" VALUES(2,'host:20404','{"threads": 10, "schedules": ["yearly", "hourly"], "keys": ["3740649d"], "kinds": ["job"], "aliases": {}, "limits": {}, "host": "host", "pid": 20404, "queues": null}','stopped',NULL,1798912287530000,1798912287568000);
INSERT INTO "pgqueue_ended_worker" VALUES(3,'host:20404','{"threads": 10, "schedules": [], "keys": ["3740649d"], "kinds": ["job"], "aliases": {}, "limits": {}, "host": "host", "pid": 20404, "queues": null}','stopped',NULL,1798912287601000,1798912287675000);
CREATE TABLE pgqueue_gate (scope TEXT, name TEXT, counter INTEGER NOT NULL, PRIMARY KEY (scope, name));
INSERT INTO "pgqueue_gate" VALUES('rules','2',9);
CREATE TABLE pgqueue_history (
    id INTEGER PRIMARY KEY,
    created_at INTEGER NOT NULL,
    run_at INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    max_attempts INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    watched INTEGER NOT NULL,
    state TEXT NOT NULL,
    queue TEXT NOT NULL,
    grp TEXT NOT NULL,
    kind TEXT NOT NULL,
    worker_id INTEGER,
    claim INTEGER,
    started_at INTEGER,
    first_due_at INTEGER,
    args TEXT NOT NULL,
    tags TEXT,
    meta TEXT,
    errors TEXT,
    unique_key TEXT,
    sequence TEXT,
    workflow_id INTEGER,
    name TEXT,
    awaits TEXT,
    finished_at INTEGER NOT NULL,
    output TEXT,
    error TEXT
, expires_at INTEGER, parent_id INTEGER, snoozes INTEGER, unwinding TEXT);
INSERT INTO "pgqueue_history" VALUES(5,1483552287336000,1483552287336000,0,1,25,0,0,'dead','default','','order',1,1,1483552287361000,NULL,'enc1:3740649d:6RKRiJpVobCAKbNzwObFczvQPlRFf9DXE0Hsa8cPX3mUoiBJKln88Pyatpuc1Yw',NULL,NULL,'[[1,1798912287403000,["","enc1:3740649d:2bSmvhBuZry6vclMyB0Ns/WglmnRPYOVWWgXuE72rJDxUnZFbQgbGszR"],null]]',NULL,NULL,NULL,NULL,NULL,1483552287405000,NULL,'
enc1:3740649d:IU2v4QfqIR7X+ypqxy0uUO5Y3XW7xMgduy7qDxrvqx10lidaEOYsowv4',NULL,NULL,0,'undoing');
INSERT INTO "pgqueue_history" VALUES(6,1483552287398000,1483552287398000,0,1,25,0,0,'completed','default','','pack',1,2,1483552287429000,NULL,'enc1:3740649d:BFhZ1KFs4So9zSiyCPBSfhf8o2qOIu/RkB43j4/FMRBHInyWC1C6g0CaxaU802f6FOI',NULL,NULL,NULL,NULL,NULL,NULL,'parcels',NULL,1483552287444000,'enc1:3740649d:eSvDNdwfhm9SRAKziz1gKThh/CbAppYcZG01WkCMd42f9LpwLlBs4Q',NULL,NULL,4,NULL,NULL);
INSERT INTO "pgqueue_history" VALUES(9,1483552287574000,1483552287574000,0,1,25,0,0,'completed','default','','job',3,1,1483552287615000,NULL,'enc1:3740649d:H4Tqngjpr6OZuNUBNSsGsQViccLUUY7kRi1IAsUXd03e60AteUsEsaXEC22AcSr7sm5osI8osmXrmV0','["a"]','{"m":1}',NULL,'h597b2bf19cbea3ab0ac7c0c75b3d6b4d',NULL,NULL,NULL,NULL,1483552287630000,'enc1:3740649d:b6HLWHkDV4aw/EAqW22oIHhvpjYqtD7sQX/tZ5dQVxDd7exewQFkug',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_history" VALUES(10,1483552287575000,1483552287623000,0,1,25,0,1,'dead','default','','job',3,7,1483552287657000,NULL,'enc1:3740649d:5axv5SabjZ5ZfXIYF/0MJnwux14BIEqI2FPwHL9wc6kcrMTanTT7SAFhFtlvmykfMdblti9MeA',NULL,NULL,'[[1,1798912287661000,["","enc1:3740649d:BeHxXyXy260GeHF0dKZlpmbDRMXIU96zLPoD06hZy+I"],null]]',NULL,'halted',NULL,NULL,NULL,1483552287661000,NULL,'
enc1:3740649d:7v7DIC1C0wkK+Tjg91Kn9I4jsZtK9Oc81SHky5QmXp0',NULL,NULL,0,NULL);
INSERT INTO "pgqueue_history" VALUES(12,1483552287578000,1483552287578000,0,0,25,0,0,'cancelled','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:LqlAY6F8Ck2lpfO7NGsnU+ZdLWyREE+tyO1yJEE8+ixuxJuw8yBrT5hsuQLZD0TlldWMVs0A9AEZtzY',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1483552287580000,NULL,NULL,NULL,NULL,0,NULL);
CREATE TABLE pgqueue_job (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at INTEGER NOT NULL DEFAULT ((CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)),
    run_at INTEGER NOT NULL DEFAULT ((CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)),
    priority INTEGER NOT NULL DEFAULT 0,
    attempt INTEGER NOT NULL DEFAULT 0,
    max_attempts INTEGER NOT NULL DEFAULT 25,
    crashes INTEGER NOT NULL DEFAULT 0,
    watched INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL DEFAULT 'available',
    queue TEXT NOT NULL DEFAULT 'default',
    grp TEXT NOT NULL DEFAULT '',
    kind TEXT NOT NULL,
    worker_id INTEGER,
    claim INTEGER,
    started_at INTEGER,
    first_due_at INTEGER,
    args TEXT NOT NULL DEFAULT '{}',
    tags TEXT,
    meta TEXT,
    errors TEXT,
    unique_key TEXT,
    sequence TEXT,
    workflow_id INTEGER,
    name TEXT,
    awaits TEXT, expires_at INTEGER, parent_id INTEGER, snoozes INTEGER, expires_after INTEGER, unreadable_since INTEGER, missing_key TEXT, wait TEXT,
    CONSTRAINT "run_at and priority are integers" CHECK (
        typeof(run_at) = 'integer' AND typeof(priority) = 'integer'
    ),
    CONSTRAINT "kind, queue and args are text" CHECK (
        typeof(kind) = 'text' AND typeof(queue) = 'text' AND typeof(args) = 'text'
    ),
    CONSTRAINT "max_attempts is an integer" CHECK (typeof(max_attempts) = 'integer'),
    CONSTRAINT "tags is a JSON array" CHECK (tags IS NULL OR json_type(tags) = 'array'),
    CONSTRAINT "meta is a JSON object" CHECK (meta IS NULL OR json_type(meta) = 'object')
);
INSERT INTO "pgqueue_job" VALUES(1,1483552287332000,1483552287332000,0,0,25,0,0,'pending','default','','order',NULL,NULL,1483552287361000,1483552287332000,'{"label":"signalled"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'signalled');
INSERT INTO "pgqueue_job" VALUES(2,1483552287334000,1483552287334000,0,0,25,0,0,'pending','default','','order',NULL,NULL,1483552287361000,1483552287334000,'enc1:3740649d:BBy3WS8t5f2RryJwp70RTWa/XpwjDD3bfiUMpkazvCcO8ZNmIf/We12VzD9/I74',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'waiting');
INSERT INTO "pgqueue_job" VALUES(3,1483552287335000,4637152287380000,0,0,25,0,0,'scheduled','default','','order',NULL,NULL,1483552287361000,1483552287335000,'enc1:3740649d:3Ej0cseS0hO8Cv/zFwWhF+G3B89sI+vfGnpb5RtUl/6O4AOwyjzStcfEWiEkWPo',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'nap');
INSERT INTO "pgqueue_job" VALUES(4,1483552287336000,1483552287336000,0,0,25,0,0,'pending','default','','order',NULL,NULL,1483552287361000,1483552287336000,'enc1:3740649d:lI76TOjsbjZiXp4ORTx7VxKcrPs+dP08azphcNKTceCVK4rCJImHLAY5PFVBVg',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'parcels');
INSERT INTO "pgqueue_job" VALUES(7,1483552287398000,1483552287398000,0,0,25,0,0,'available','default','held','pack',NULL,NULL,NULL,NULL,'enc1:3740649d:YnqZy2l9GMW5FxCxUvUkzSPITP7OGt6PX2iqebl9ZJxbJ49vXipmwh0+Qcf3EZqYrUY',NULL,NULL,NULL,NULL,NULL,NULL,'parcels',NULL,NULL,4,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(8,1483552287423000,1483552287438000,0,0,25,0,0,'available','default','','refund',NULL,NULL,NULL,NULL,'enc1:3740649d:Gor2x6cQq8QhfGUVIdkvwCaRpCSXWZXB2wSVanzQXetEs0ZbZsOuTTw/PvRHTh/HvP0h/NLC1Q',NULL,NULL,NULL,NULL,NULL,NULL,'refund',NULL,NULL,5,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(11,1483552287576000,1483552287576000,0,0,25,0,1,'pending','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:K0CajWDQZzY/R7zMlkpY8mFDKXhmzBuC5NDnCvokxGQV+vS20l0wEvszulgX0e1an1srp5/9PPc',NULL,NULL,NULL,NULL,'halted',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(13,1483552287591000,4637152287639000,0,1,25,0,1,'retryable','default','','job',NULL,NULL,1483552287634000,1483552287591000,'enc1:3740649d:ZCdad4VDwct+ocxPuibO/lNOzsJ0WPasnZ/cURR9VDrborbLB1IGWWdZuqxDPPjBCviQpn1RnSU5s+7/vg',NULL,NULL,'[[1,1798912287639000,["","enc1:3740649d:TfKKfh+eRlh9rFTO3uwiys2EtSHKTaXEjySd5s5Rqks2bUe1Wx+iM9h+IJ7ROYoW/MbLiHEcb9xwj9Y"],null]]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(14,1483552287593000,1483552287593000,0,0,25,0,0,'pending','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:ruhkl6ZGo7Et+IRdLyxFwK9zYJgMiearXFG1kmq003Gflf5TsfQR0I2jSdK0D0HogBfUBDTmsA',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(15,1483552287596000,4637152287651000,0,1,25,0,1,'retryable','default','','job',NULL,NULL,1483552287645000,1483552287596000,'enc1:3740649d:ed/IhPo35nFtqX5PV6TdvKosM9wdKFI2PNJW8C9icg+SRT99QnnB9hSqdrW5Y9/pZloXvozi4VE92w',NULL,NULL,'[[1,1798912287651000,["","enc1:3740649d:5TWcV4G65yYarsfKvaGQ6A7T1StZeKwgKWSMS8MAo7z76VWFhBV3b53Wwuu71Cp3j0GrMlklGYcho20"],null]]',NULL,NULL,1,'charge',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(16,1483552287596000,1483552287596000,0,0,25,0,1,'pending','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:xbEaIrxqR9yOS//IzAGlFgyHmuRnx1wN41zz8gm33uMwx/F2oyYb2hD5RWw',NULL,NULL,NULL,NULL,NULL,1,'ship',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(17,1483552287596000,1483552287596000,0,0,25,0,1,'pending','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:pVYMSTq2b6Moe2n1iRzVAwd3HwiEvzHKf/UxzzNnxGxLo3uoBZP5Vhm8l0kDbsZid7A',NULL,NULL,NULL,NULL,NULL,1,'on_success','success',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(18,1483552287685000,1483552287685000,0,1,25,0,0,'running','default','','job',4,1,1483552287735000,NULL,'enc1:3740649d:U1qbH9c8Xsg9hFvNZCDZcCOBrA6I7c3qorPKtHUazwT063StT70DslkUqa4vuoptLQSC6QDv65FtgZcB',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(19,1483552288787000,1483552288787000,3,0,25,0,0,'available','default','acme','job',NULL,NULL,NULL,NULL,'enc1:3740649d:vWv/+XA3+EK6rS7LlfTvM/w3l7sOMQR9xwckFbB8Cd/0Q4QxDCjmKtrhPbTMq95x+O5CMH5XoTCoiSE',NULL,NULL,NULL,'h45a8175ae47eb1359ca3bc62d2807a7b',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(20,1483552288790000,1483552288790000,0,0,25,0,0,'pending','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:2LoxbJ4zCbSBG45QsvPTP/OF8B1XvTcFSTF6J4t2wQekDgjpPM/LfcVvSRitLn3BwqvgJ+10YX5EcxM',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(21,1483552288792000,4637152288792000,0,0,25,0,0,'scheduled','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:gVbXZLY0UNkC+rJTkCVI/+Eu4j09ILvMDXsKUTX3IjPg2PdnpaZKzuoDzR9npF+QkomIuFjPd/FXPYg',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(22,1483552288796000,1483552288796000,0,0,25,0,0,'available','paused','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:fJC3W/4KNXt8Q7CIXAmkpx4iEFRBrvDlmxJpFs3qd3NDDfQM47b8q+Dr2HLT6L91o9Bus2OWorc',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(23,1483552288797000,1483552288797000,0,0,25,0,1,'available','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:nHinBMUdlnjIX3QjMa5GlIBhCb9xVzhCzJ6OfbZICdZZpxzthQy6xn56vhWaUQ',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_job" VALUES(24,1483552288797000,1483552288797000,0,0,25,0,1,'pending','default','','job',NULL,NULL,NULL,NULL,'enc1:3740649d:ShLo0N0q4fCSmk5RtM8fF8Ulbj6jqzvPV/txCgkAF5VepNjBIhSctp5f1rjd9MFDSA',NULL,NULL,NULL,NULL,NULL,2,'on_finish','finish',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE pgqueue_kind_mark (
    kind TEXT,
    at INTEGER,
    expires_at INTEGER NOT NULL,
    counts TEXT NOT NULL,
    PRIMARY KEY (kind, at)
);
INSERT INTO "pgqueue_kind_mark" VALUES('order',1798912200000000,1799517000000000,'[[0,0,0],[],[]]');
INSERT INTO "pgqueue_kind_mark" VALUES('pack',1798912200000000,1799517000000000,'[[0,0,0],[],[]]');
INSERT INTO "pgqueue_kind_mark" VALUES('job',1798912200000000,1799517000000000,'[[0,0,0],[],[]]');
CREATE TABLE pgqueue_kind_total (kind TEXT PRIMARY KEY, latest INTEGER NOT NULL, counts TEXT);
INSERT INTO "pgqueue_kind_total" VALUES('order',1798912200000000,'[[0,0,1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,0,0,0,0,0,1,2,0,0,0,0,1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,4,1]]');
INSERT INTO "pgqueue_kind_total" VALUES('pack',1798912200000000,'[[1,0,0],[1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1]]');
INSERT INTO "pgqueue_kind_total" VALUES('job',1798912200000000,'[[1,2,1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,1,0,1,0,0,0,0,0,1],[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,0,3]]');
CREATE TABLE pgqueue_leader (
    id INTEGER PRIMARY KEY,
    worker_id INTEGER NOT NULL,
    term INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
INSERT INTO "pgqueue_leader" VALUES(2,2,1,1798912317561000);
CREATE TABLE pgqueue_migration (version INTEGER PRIMARY KEY);
INSERT INTO "pgqueue_migration" VALUES(1);
INSERT INTO "pgqueue_migration" VALUES(2);
CREATE TABLE pgqueue_note (
    job_id INTEGER NOT NULL,
    topic TEXT NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL, sort TEXT, state TEXT, place INTEGER, detail TEXT, signal TEXT, due_at INTEGER, began_at INTEGER, ended_at INTEGER,
    PRIMARY KEY (job_id, topic, name)
);
INSERT INTO "pgqueue_note" VALUES(2,'step','refund','enc1:3740649d:esQm/0J62gkUfOKEhHnL8qA5/thuhdQeKrarZNLVZorTJoJXHxGZPTff/mIkflMYNSoIiD74iw','undo','done',1,'{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 2}',NULL,NULL,1483552287366000,1483552287366000);
INSERT INTO "pgqueue_note" VALUES(3,'step','refund','enc1:3740649d:ZW225vNC4JFXDTOlEnA/agUgRbVPxF1RPrJIJvA+ufERKUt3OiBwMaD2J4q3XpbcUEgj5FQDJQ','undo','done',1,'{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 3}',NULL,NULL,1483552287367000,1483552287367000);
INSERT INTO "pgqueue_note" VALUES(4,'step','refund','enc1:3740649d:2GPHTSG1YIczpJB3x1ud6yBJ2D3Qf1pQ4zs7SDDui6ALaUlPzytKGutkcCF9BkzjR9fMFPP7','undo','done',1,'{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 4}',NULL,NULL,1483552287367000,1483552287367000);
INSERT INTO "pgqueue_note" VALUES(5,'step','refund','enc1:3740649d:Gor2x6cQq8QhfGUVIdkvwCaRpCSXWZXB2wSVanzQXetEs0ZbZsOuTTw/PvRHTh/HvP0h/NLC1Q','undo','done',1,'{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 5}',NULL,NULL,1483552287367000,1483552287367000);
INSERT INTO "pgqueue_note" VALUES(1,'step','refund','enc1:3740649d:Xmk39Ux0H4qmIc5nyu9nHuKfkcb/4rGKQQ+jXgZrugjyW3Az8yedP8mIrRUURhQqmtDLA9Qt8Vs3','undo','done',1,'{"kind": "refund", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": "refund", "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": 1}',NULL,NULL,1483552287367000,1483552287367000);
INSERT INTO "pgqueue_note" VALUES(2,'step','charge','enc1:3740649d:vwvCCiR821Tt8ZEwJ8Z6MvVt+kNqBTE91PZa2Nt4fHL/hyshp45WvHooXMs','step','done',2,NULL,NULL,NULL,1483552287367000,1483552287367000);
INSERT INTO "pgqueue_note" VALUES(2,'step','waiting','enc1:3740649d:+SWD3zxB5ZBs+nVqiATUh1vOH+UPqcmWlPshF4K7fNo','signal','waiting',3,'["waiting"]',NULL,4637152287369000,1483552287374000,NULL);
INSERT INTO "pgqueue_note" VALUES(3,'step','charge','enc1:3740649d:oBsAyxYHuYM0GMpNLvPkgnwfTBrtsfOsH+rosqf+QHfQ2dJjDkMFLf7veB0','step','done',2,NULL,NULL,NULL,1483552287376000,1483552287376000);
INSERT INTO "pgqueue_note" VALUES(4,'step','charge','enc1:3740649d:dODbFAedA+wQ9tYdWqFHEVc65HJz2k9Ix5P9A8GMtl0eRDkvUlK7Y+DgRRc','step','done',2,NULL,NULL,NULL,1483552287376000,1483552287376000);
INSERT INTO "pgqueue_note" VALUES(5,'step','charge','enc1:3740649d:EGXBLUluT8cqTQE/qWgp4VpwDwZKRCB/qfP1btOyq5TzdUZjH9Fu/07GNrI','step','done',2,NULL,NULL,NULL,1483552287376000,1483552287376000);
INSERT INTO "pgqueue_note" VALUES(1,'step','charge','enc1:3740649d:RYnIi+hpyACIM1aUdRHV/JcsSRl1kuNj0tDKGWE5gYuHe1bYjPHWU4CqZps','step','done',2,NULL,NULL,NULL,1483552287376000,1483552287376000);
INSERT INTO "pgqueue_note" VALUES(3,'step','nap','enc1:3740649d:mmR1rW0M6DrFcm1a+aPj3eKotEAPTvuYJX5vgZSEOgM','wait','waiting',3,NULL,NULL,4637152287380000,1483552287381000,NULL);
INSERT INTO "pgqueue_note" VALUES(4,'step','parcels','enc1:3740649d:QlrEvqFfj0PAZyMZPdWjtNYMdbsTw3yvnfv6NsmCdzSKJSR+RMLB1wpz20nH46M','map','waiting',3,NULL,NULL,NULL,1483552287399000,NULL);
INSERT INTO "pgqueue_note" VALUES(1,'step','signalled','enc1:3740649d:eNollBTev5V3Kws64LmQzvNAbNJ30ATju2mbWE0tpoY','signal','waiting',3,'["signalled"]',NULL,4637152287403000,1483552287413000,NULL);
INSERT INTO "pgqueue_note" VALUES(9,'step','first','enc1:3740649d:Y57+CaegGduyjn3+ia2G65i0oPKRTzGIVLu+wkUdiPub9WhaH5uB8n/h','step','done',1,NULL,NULL,NULL,1483552287628000,1483552287628000);
INSERT INTO "pgqueue_note" VALUES(9,'progress','','[1, 2, ["", "enc1:3740649d:LTPtElXhIcAsUSUz6JzkehEqy5eX+X61ptoxADB5lnm9sr1bpC8"]]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_note" VALUES(13,'step','first','enc1:3740649d:4lkJ64y/8pShnNh0EmP6rpbDJFnkWh4G/safN0lLYs9xNYNKI9IPvi6w','step','done',1,NULL,NULL,NULL,1483552287638000,1483552287638000);
INSERT INTO "pgqueue_note" VALUES(13,'progress','','[1, 2, ["", "enc1:3740649d:brWtYGUza0dIEkk/7VWzN/XxthaW6Ql5LfUNaXOUZErJzMHCjpI"]]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_note" VALUES(15,'step','first','enc1:3740649d:p+63KTagrPF4w7858IhMr29TnKA+9UP3XDCKQCQ73AOWYxZk4uCFRAmg','step','done',1,NULL,NULL,NULL,1483552287648000,1483552287648000);
INSERT INTO "pgqueue_note" VALUES(15,'progress','','[1, 2, ["", "enc1:3740649d:DWoO6P7pFx5qzVMtgj4DS7G8jhF2ct+io76agenXU1KXebuuvzI"]]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_note" VALUES(10,'step','first','enc1:3740649d:UZUejLHbcUUi46BWB38aHauTYBy9xynQleuhdX4GW6k/hrPukV6Ep69n','step','done',1,NULL,NULL,NULL,1483552287659000,1483552287659000);
INSERT INTO "pgqueue_note" VALUES(10,'progress','','[1, 2, ["", "enc1:3740649d:JNOfZTANi0xr48Z05o+IrPlpq1l8S6ykTlmgvPesSDv7W/q2vnE"]]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_note" VALUES(18,'step','first','enc1:3740649d:XpXNEW6XDZ19IPCzuDZmihw/h5cg9bqA7TwlYJI2AfpTkxp3MY/pFpB7','step','done',1,NULL,NULL,NULL,1483552287751000,1483552287751000);
CREATE TABLE pgqueue_rate_start (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    grp TEXT NOT NULL,
    slot INTEGER NOT NULL,
    jobs INTEGER NOT NULL,
    expires_at INTEGER NOT NULL, recorded_at INTEGER,
    PRIMARY KEY (slot, scope, name, grp)
);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1797115172443,1,1483552288641000,1483552287616000);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1797115172461,1,1483552288659000,1483552287634000);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1797115172473,1,1483552288670000,1483552287645000);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1797115172484,1,1483552288682000,1483552287657000);
INSERT INTO "pgqueue_rate_start" VALUES('kind','job','',1797115172562,1,1483552288761000,1483552287736000);
CREATE TABLE pgqueue_rescue (
    worker_id INTEGER,
    job_id INTEGER,
    attempt INTEGER NOT NULL,
    state TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (worker_id, job_id)
);
CREATE TABLE pgqueue_rule (topic TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (topic, name));
INSERT INTO "pgqueue_rule" VALUES('version','','0');
INSERT INTO "pgqueue_rule" VALUES('completed','','inf');
INSERT INTO "pgqueue_rule" VALUES('cancelled','','inf');
INSERT INTO "pgqueue_rule" VALUES('keep completed','','inf');
INSERT INTO "pgqueue_rule" VALUES('keep cancelled','','3153600000.0');
INSERT INTO "pgqueue_rule" VALUES('keep signals','','inf');
INSERT INTO "pgqueue_rule" VALUES('pause','

held','');
INSERT INTO "pgqueue_rule" VALUES('pause','
refund','');
INSERT INTO "pgqueue_rule" VALUES('keep completed','forgetful','0.0');
INSERT INTO "pgqueue_rule" VALUES('kind','job','{"concurrency": 1, "rate": 1000, "per": 1.0, "per_group": true}');
INSERT INTO "pgqueue_rule" VALUES('pause','paused','');
CREATE TABLE pgqueue_rule_change (version INTEGER PRIMARY KEY, topic TEXT NOT NULL, name TEXT NOT NULL);
INSERT INTO "pgqueue_rule_change" VALUES(0,'version','');
INSERT INTO "pgqueue_rule_change" VALUES(1,'keep completed','');
INSERT INTO "pgqueue_rule_change" VALUES(2,'keep cancelled','');
INSERT INTO "pgqueue_rule_change" VALUES(3,'keep signals','');
INSERT INTO "pgqueue_rule_change" VALUES(4,'pause','

held');
INSERT INTO "pgqueue_rule_change" VALUES(5,'pause','
refund');
INSERT INTO "pgqueue_rule_change" VALUES(6,'keep completed','forgetful');
INSERT INTO "pgqueue_rule_change" VALUES(7,'kind','job');
INSERT INTO "pgqueue_rule_change" VALUES(8,'pause','paused');
CREATE TABLE pgqueue_schedule (
    name TEXT PRIMARY KEY,
    timing TEXT NOT NULL,
    spec TEXT NOT NULL,
    args TEXT NOT NULL,
    paused INTEGER NOT NULL DEFAULT 0,
    fired_until INTEGER NOT NULL,
    last_run_at INTEGER,
    last_job_id INTEGER
, next_at INTEGER, jitter INTEGER NOT NULL DEFAULT 0, gap_from INTEGER NOT NULL DEFAULT 0, gap_until INTEGER NOT NULL DEFAULT 0);
INSERT INTO "pgqueue_schedule" VALUES('stored','["0 9 1 1 *", "UTC"]','{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": null, "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": null}','enc1:3740649d:23i8qGn3JPp319Tcm7PvE3eyHvF1GTSC34yVRceqruhUNFPh362Ppvr0pKd2dwuo+GBd',0,1483552287328000,NULL,NULL,1514970000000000,0,-315360000000000,-315360000000000);
INSERT INTO "pgqueue_schedule" VALUES('hourly','3600000000','{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": null, "meta": null, "sequence": null, "name": null, "awaits": null, "unique": {"key": null, "fields": null, "per_queue": false, "period": null, "until": "finished", "replace": false}, "after": [], "expires_at": null, "expires_after": null, "parent_id": null}','enc1:3740649d:KnglHBPraiBglsdLi8JJKitg9zeumhpTO0LkZxUM',1,1483552287520000,NULL,NULL,NULL,0,-315360000000000,-315360000000000);
INSERT INTO "pgqueue_schedule" VALUES('yearly','["0 9 1 1 *", "Asia/Tokyo"]','{"kind": "job", "queue": "default", "priority": 0, "group": "", "max_attempts": 25, "delay": 0, "run_at": null, "tags": "[\"yearly\"]", "meta": null, "sequence": null, "name": null, "awaits": null, "unique": null, "after": [], "expires_at": null, "expires_after": null, "parent_id": null}','enc1:3740649d:EIqqCyt/qZGYMc+XQfEBPqnNQA7k1huuMl4HByfN',0,1483552287520000,NULL,NULL,NULL,0,-315360000000000,-315360000000000);
CREATE TABLE pgqueue_settler_inbox (id INTEGER PRIMARY KEY, job_id INTEGER, workflow_id INTEGER, sequence TEXT, durable_id INTEGER, signal TEXT);
INSERT INTO "pgqueue_settler_inbox" VALUES(1,20,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_settler_inbox" VALUES(2,24,NULL,NULL,NULL,NULL);
INSERT INTO "pgqueue_settler_inbox" VALUES(3,NULL,NULL,NULL,NULL,'signalled');
CREATE TABLE pgqueue_signal (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),
    payload TEXT NOT NULL DEFAULT 'null',
    tags TEXT
);
INSERT INTO "pgqueue_signal" VALUES(1,'signalled',1483552288801000,'enc1:3740649d:NL7bsBzGceu3mNlZK3HljCGSE6ffWn5n5zaRKNvjsC8dE3IL8EE',NULL);
CREATE TABLE pgqueue_signal_wait (
    job_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    due_at INTEGER,
    PRIMARY KEY (job_id, key)
) WITHOUT ROWID;
INSERT INTO "pgqueue_signal_wait" VALUES(1,'signalled',4637152287403000);
INSERT INTO "pgqueue_signal_wait" VALUES(2,'waiting',4637152287369000);
CREATE TABLE pgqueue_tag (tag TEXT NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (tag, id)) WITHOUT ROWID;
INSERT INTO "pgqueue_tag" VALUES('a',9);
CREATE TABLE pgqueue_tally (
    at INTEGER NOT NULL,
    state TEXT NOT NULL,
    queue TEXT NOT NULL,
    kind TEXT NOT NULL,
    kept INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    waited INTEGER NOT NULL
, version INTEGER);
CREATE TABLE pgqueue_timing (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE pgqueue_total (
    state TEXT,
    queue TEXT,
    kind TEXT,
    kept INTEGER NOT NULL,
    PRIMARY KEY (state, queue, kind)
);
INSERT INTO "pgqueue_total" VALUES('completed','default','pack',1);
INSERT INTO "pgqueue_total" VALUES('dead','default','order',1);
INSERT INTO "pgqueue_total" VALUES('cancelled','default','job',1);
INSERT INTO "pgqueue_total" VALUES('completed','default','job',1);
INSERT INTO "pgqueue_total" VALUES('dead','default','job',1);
CREATE TABLE pgqueue_unique_key (
    key TEXT PRIMARY KEY,
    job_id INTEGER NOT NULL,
    until TEXT NOT NULL,
    expires_at INTEGER
, basis TEXT) WITHOUT ROWID;
INSERT INTO "pgqueue_unique_key" VALUES('h45a8175ae47eb1359ca3bc62d2807a7b',19,'finished',NULL,'[[], false]');
INSERT INTO "pgqueue_unique_key" VALUES('h597b2bf19cbea3ab0ac7c0c75b3d6b4d',9,'finished',4637152287574000,'[[], false]');
CREATE TABLE pgqueue_worker (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'running',
    lost INTEGER NOT NULL DEFAULT 0,
    started_at INTEGER NOT NULL,
    heartbeat_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    overdue_since INTEGER,
    stuck TEXT NOT NULL DEFAULT '[]',
    trying INTEGER,
    info TEXT NOT NULL
);
INSERT INTO "pgqueue_worker" VALUES(4,'crashed','running',0,1798912287707000,1798912287707000,1798912288707000,NULL,'[]',NULL,'{"threads": 10, "schedules": [], "keys": ["3740649d"], "kinds": ["job"], "aliases": {}, "limits": {}, "host": "host", "pid": 20556, "queues": null}');
CREATE TABLE pgqueue_worker_order (worker_id INTEGER, wanted TEXT, PRIMARY KEY (worker_id, wanted));
CREATE TABLE pgqueue_workflow (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    created_at INTEGER NOT NULL
);
INSERT INTO "pgqueue_workflow" VALUES(1,'order',1483552287596000);
INSERT INTO "pgqueue_workflow" VALUES(2,'batch',1483552288797000);
CREATE INDEX pgqueue_job_timer ON pgqueue_job (run_at) WHERE state IN ('scheduled', 'retryable');
CREATE INDEX pgqueue_job_group ON pgqueue_job (grp) WHERE grp <> '';
CREATE INDEX pgqueue_job_tags ON pgqueue_job (id, tags) WHERE tags IS NOT NULL;
CREATE INDEX pgqueue_job_sequence ON pgqueue_job (sequence, (state = 'pending'))
WHERE sequence IS NOT NULL;
CREATE INDEX pgqueue_job_workflow ON pgqueue_job (workflow_id, name) WHERE workflow_id IS NOT NULL;
CREATE INDEX pgqueue_history_cell ON pgqueue_history (state, queue, kind);
CREATE INDEX pgqueue_history_group ON pgqueue_history (grp) WHERE grp <> '';
CREATE INDEX pgqueue_history_tags ON pgqueue_history (id, tags) WHERE tags IS NOT NULL;
CREATE INDEX pgqueue_history_sequence ON pgqueue_history (sequence, state)
WHERE sequence IS NOT NULL;
CREATE INDEX pgqueue_history_workflow ON pgqueue_history (workflow_id, state, name)
WHERE workflow_id IS NOT NULL;
CREATE INDEX pgqueue_tag_job ON pgqueue_tag (id);
CREATE INDEX pgqueue_unique_key_expiry ON pgqueue_unique_key (expires_at)
WHERE expires_at IS NOT NULL;
CREATE INDEX pgqueue_edge_parent ON pgqueue_edge (parent_id, state);
CREATE INDEX pgqueue_edge_child ON pgqueue_edge (child_id, state);
CREATE INDEX pgqueue_rate_start_expiry ON pgqueue_rate_start (expires_at);
CREATE INDEX pgqueue_job_expiry ON pgqueue_job (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX pgqueue_job_unreadable ON pgqueue_job (unreadable_since) WHERE unreadable_since IS NOT NULL;
CREATE INDEX pgqueue_job_timer_kind ON pgqueue_job (queue, kind, run_at)
WHERE state IN ('scheduled', 'retryable');
CREATE INDEX pgqueue_schedule_due ON pgqueue_schedule (next_at) WHERE next_at IS NOT NULL AND NOT paused;
CREATE VIEW pgqueue_inbox AS SELECT id, job_id, workflow_id, sequence FROM pgqueue_settler_inbox WHERE 1 = 0;
CREATE TRIGGER pgqueue_inbox_post INSTEAD OF INSERT ON pgqueue_inbox BEGIN
    INSERT INTO pgqueue_settler_inbox (job_id, workflow_id, sequence)
    VALUES (NEW.job_id, NEW.workflow_id, NEW.sequence);
END;
CREATE TRIGGER pgqueue_inbox_take INSTEAD OF DELETE ON pgqueue_inbox BEGIN SELECT 1; END;
CREATE INDEX pgqueue_job_lane ON pgqueue_job (state, queue, kind, priority, grp, run_at);
CREATE INDEX pgqueue_job_turn ON pgqueue_job (queue, priority, grp, run_at) WHERE state = 'available';
CREATE UNIQUE INDEX pgqueue_rate_start_bucket ON pgqueue_rate_start (scope, name, grp, slot);
CREATE INDEX pgqueue_ended_worker_time ON pgqueue_ended_worker (ended_at);
CREATE INDEX pgqueue_rescue_job ON pgqueue_rescue (job_id);
CREATE INDEX pgqueue_rescue_time ON pgqueue_rescue (at);
CREATE INDEX pgqueue_action_log_time ON pgqueue_action_log (at);
CREATE INDEX pgqueue_kind_mark_expiry ON pgqueue_kind_mark (expires_at);
CREATE INDEX pgqueue_job_waiting ON pgqueue_job (created_at) WHERE wait IS NOT NULL;
CREATE INDEX pgqueue_job_waiting_sequence ON pgqueue_job (sequence) WHERE wait IS NOT NULL AND sequence IS NOT NULL;
CREATE INDEX pgqueue_job_parent ON pgqueue_job (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX pgqueue_history_parent ON pgqueue_history (parent_id, state) WHERE parent_id IS NOT NULL;
CREATE INDEX pgqueue_history_unwinding ON pgqueue_history (parent_id, unwinding) WHERE unwinding IS NOT NULL;
CREATE INDEX pgqueue_history_undoing ON pgqueue_history (sequence) WHERE unwinding IN ('undo', 'undoing');
CREATE INDEX pgqueue_note_late ON pgqueue_note (job_id, place) WHERE place > 100;
CREATE INDEX pgqueue_signal_time ON pgqueue_signal (created_at);
CREATE INDEX pgqueue_signal_wait_key ON pgqueue_signal_wait (key);
CREATE INDEX pgqueue_signal_wait_timeout ON pgqueue_signal_wait (due_at) WHERE due_at IS NOT NULL;
CREATE TRIGGER pgqueue_signal_post AFTER INSERT ON pgqueue_signal BEGIN
    INSERT INTO pgqueue_settler_inbox (signal) VALUES (NEW.key);
END;
CREATE TRIGGER pgqueue_guard_rule_insert BEFORE INSERT ON pgqueue_rule BEGIN
    SELECT RAISE(ABORT, 'the tables are newer than this release of pgqueue: upgrade it to do this')
    FROM pgqueue_rule_change WHERE version = (SELECT counter FROM pgqueue_gate WHERE scope = 'rules');
END;
CREATE TRIGGER pgqueue_guard_rule_delete BEFORE DELETE ON pgqueue_rule BEGIN
    SELECT RAISE(ABORT, 'the tables are newer than this release of pgqueue: upgrade it to do this')
    FROM pgqueue_rule_change WHERE version = (SELECT counter FROM pgqueue_gate WHERE scope = 'rules');
END;
CREATE TRIGGER pgqueue_guard_tally AFTER INSERT ON pgqueue_tally
WHEN NEW.version IS NULL AND (NEW.kept < 0 OR NEW.state IN ('dead', 'cancelled')) BEGIN
    SELECT RAISE(ABORT, 'the tables are newer than this release of pgqueue: upgrade it to do this')
    WHERE NEW.kept < 0 OR EXISTS (
        SELECT 1 FROM pgqueue_history AS job
        WHERE state = NEW.state AND queue = NEW.queue AND kind = NEW.kind AND snoozes IS NULL AND (
            name IS NOT NULL AND workflow_id IS NULL
            OR EXISTS (SELECT 1 FROM pgqueue_note WHERE job_id = job.id AND sort <> 'step')
        )
    );
END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('pgqueue_job',24);
INSERT INTO "sqlite_sequence" VALUES('pgqueue_worker',4);
INSERT INTO "sqlite_sequence" VALUES('pgqueue_workflow',2);
COMMIT;
