BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('2a894eef-407b-43ef-b619-fea65dcf80b1','1',1798885669000,1798885669000,'requisite-hub');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE hub_versions (component TEXT PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO "hub_versions" VALUES('runs',1);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('fa7b65e479a3af77.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885669.174127,\"seconds\":0.0004329681396484375,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885669174,1798885669175,'portable_json','requisite-hub',1798885669000);
INSERT INTO "operation_outputs" VALUES('fa7b65e479a3af77.1',2,'''s_change_2#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885669.1901455,\"seconds\":0.0002713203430175781,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885669190,1798885669190,'portable_json','requisite-hub',1798885669000);
INSERT INTO "operation_outputs" VALUES('fa7b65e479a3af77.2',1,'''s_change_3#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885669.515243,\"seconds\":0.002850770950317383,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885669518,1798885669518,'portable_json','requisite-hub',1798885669000);
INSERT INTO "operation_outputs" VALUES('94e7ba1a45d03a5e.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885669.555794,\"seconds\":0.00164031982421875,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885669557,1798885669562,'portable_json','requisite-hub',1798885669000);
INSERT INTO "operation_outputs" VALUES('94e7ba1a45d03a5e.1',2,'''s_change_2#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885669.5741584,\"seconds\":0.000385284423828125,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885669574,1798885669578,'portable_json','requisite-hub',1798885669000);
INSERT INTO "operation_outputs" VALUES('7e72534930289473.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885669.8669558,\"seconds\":0.007123708724975586,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885669874,1798885669874,'portable_json','requisite-hub',1798885669000);
INSERT INTO "operation_outputs" VALUES('7e72534930289473.1',2,'''s_change_2#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885669.882279,\"seconds\":0.007811784744262695,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885669890,1798885669898,'portable_json','requisite-hub',1798885669000);
INSERT INTO "operation_outputs" VALUES('edc58c226014c58f.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885670.1624067,\"seconds\":0.00042176246643066406,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885670162,1798885670165,'portable_json','requisite-hub',1798885670000);
INSERT INTO "operation_outputs" VALUES('edc58c226014c58f.1',2,'''s_change_2#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885670.172878,\"seconds\":0.0019130706787109375,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"s failed\"}],\"isError\":true,\"source\":\"s.change\"}}"',NULL,NULL,1798885670174,1798885670184,'portable_json','requisite-hub',1798885670000);
INSERT INTO "operation_outputs" VALUES('4d95f4eaf81717d1.1',1,'0','"{\"kind\":\"model\",\"name\":\"scripted\",\"started\":1798885670.2374575,\"seconds\":0.00007414817810058594,\"outcome\":{\"message\":{\"role\":\"assistant\",\"content\":\"\",\"tool_calls\":[{\"id\":\"call1-0\",\"name\":\"look\",\"arguments\":\"{}\"}]},\"usage\":{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0},\"cost_usd\":0.5,\"model\":\"scripted\",\"stop_reason\":\"tool_calls\",\"reading\":[true]}}"',NULL,NULL,1798885670237,1798885670242,'portable_json','requisite-hub',1798885670000);
INSERT INTO "operation_outputs" VALUES('4d95f4eaf81717d1.1',2,'1','"{\"kind\":\"tool\",\"name\":\"look\",\"started\":1798885670.2510788,\"seconds\":0.0033218860626220703,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"not found\"}],\"isError\":true,\"source\":\"look\"}}"',NULL,NULL,1798885670254,1798885670254,'portable_json','requisite-hub',1798885670000);
INSERT INTO "operation_outputs" VALUES('4d95f4eaf81717d1.1',3,'2','"{\"kind\":\"model\",\"name\":\"scripted\",\"started\":1798885670.263769,\"seconds\":0.00005412101745605469,\"outcome\":{\"message\":{\"role\":\"assistant\",\"content\":\"\",\"tool_calls\":[{\"id\":\"call3-0\",\"name\":\"refund\",\"arguments\":\"{\\\"order\\\":7}\"}]},\"usage\":{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0},\"cost_usd\":0.5,\"model\":\"scripted\",\"stop_reason\":\"tool_calls\",\"reading\":[false]}}"',NULL,NULL,1798885670263,1798885670264,'portable_json','requisite-hub',1798885670000);
INSERT INTO "operation_outputs" VALUES('d82e56f6eef11e2d.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798885670.5145867,\"seconds\":0.0005147457122802734,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798885670515,1798885670520,'portable_json','requisite-hub',1798885670000);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
CREATE TABLE run_hubs (
	id TEXT NOT NULL, 
	project TEXT NOT NULL, 
	beat DOUBLE NOT NULL, 
	serving BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE run_marks (
	run TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	PRIMARY KEY (run, "key"), 
	FOREIGN KEY(run) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "run_marks" VALUES('fa7b65e479a3af77','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('fa7b65e479a3af77','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('fa7b65e479a3af77','''s_change_3#1''/0~0');
INSERT INTO "run_marks" VALUES('94e7ba1a45d03a5e','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('94e7ba1a45d03a5e','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('7e72534930289473','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('7e72534930289473','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('edc58c226014c58f','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('edc58c226014c58f','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('d82e56f6eef11e2d','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('d82e56f6eef11e2d','''s_change_2#1''/0~0');
CREATE TABLE run_questions (
	run TEXT NOT NULL, 
	id TEXT NOT NULL, 
	asked DOUBLE NOT NULL, 
	question JSON NOT NULL, 
	answer JSON, 
	PRIMARY KEY (run, id), 
	FOREIGN KEY(run) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "run_questions" VALUES('fa7b65e479a3af77','f0dbfb0953627cde92a9e973',1.79888566919221591948e+09,'{"kind": "question", "name": "ask", "message": "Go on?", "schema": {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}, "arguments": null}','{"action": "accept", "content": {"answer": "yes"}}');
INSERT INTO "run_questions" VALUES('94e7ba1a45d03a5e','f0dbfb0953627cde92a9e973',1.79888566958225202567e+09,'{"kind": "question", "name": "ask", "message": "Go on?", "schema": {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}, "arguments": null}',NULL);
INSERT INTO "run_questions" VALUES('7e72534930289473','f0dbfb0953627cde92a9e973',1.79888566990246534342e+09,'{"kind": "question", "name": "ask", "message": "Go on?", "schema": {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}, "arguments": null}',NULL);
INSERT INTO "run_questions" VALUES('4d95f4eaf81717d1','8520e318aacbe74f9a891a09',1.79888567027817726138e+09,'{"kind": "approval", "name": "refund", "message": "Allow a call to refund with these arguments?\n{\"order\":7}", "schema": {"type": "object", "properties": {"rest_of_run": {"type": "boolean", "title": "Also for the rest of this run", "default": false}}}, "arguments": {"order": 7}}',NULL);
INSERT INTO "run_questions" VALUES('d82e56f6eef11e2d','6b30172452e3e626d38ce60f',1798885670.54246,'{"kind": "outcome_unknown", "name": "s_change", "message": "The step s_change was started and its outcome is unknown. Check whether it took effect.", "schema": {"type": "object", "properties": {"then": {"type": "string", "title": "Run it again, or go on without it?", "enum": ["retry", "skip"]}}, "required": ["then"]}, "arguments": null}',NULL);
CREATE TABLE runs (
	id TEXT NOT NULL, 
	project TEXT NOT NULL, 
	name TEXT NOT NULL, 
	caller TEXT NOT NULL, 
	state TEXT NOT NULL, 
	owner TEXT, 
	definition TEXT, 
	segment INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	started DOUBLE NOT NULL, 
	updated DOUBLE NOT NULL, 
	ended DOUBLE, 
	cost_usd DOUBLE, 
	start JSON NOT NULL, 
	ending JSON, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('fa7b65e479a3af77','cb75233c88cefbed4ac03339','job','local','done',NULL,'420da8eb64805d49cab64dd5',2,0,1.79888566898293805122e+09,1.7988856695226876736e+09,1.79888566952260422699e+09,0.0,'{"prompt": "done", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"content": "changed by s", "tool_calls_executed": ["s_change", "s_change", "s_change"], "usage": {"input_tokens": 0, "output_tokens": 0, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}, "cost_usd": 0.0, "artifacts": {}, "output": {"prompt": "done", "answer": "changed by s", "s_change": "changed by s", "s_change_2": "changed by s", "ask": "yes", "s_change_3": "changed by s"}, "status": "done", "run_id": "fa7b65e479a3af77"}');
INSERT INTO "runs" VALUES('94e7ba1a45d03a5e','cb75233c88cefbed4ac03339','job','local','cancelled',NULL,'420da8eb64805d49cab64dd5',1,0,1.79888566953556370739e+09,1.7988856698302154541e+09,1.7988856698302154541e+09,0.0,'{"prompt": "cancelled", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"artifacts": {}}');
INSERT INTO "runs" VALUES('7e72534930289473','cb75233c88cefbed4ac03339','job','local','parked',NULL,'420da8eb64805d49cab64dd5',1,0,1.79888566984378838538e+09,1.79888567011173605919e+09,NULL,0.0,'{"prompt": "asking", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"artifacts": {}}');
INSERT INTO "runs" VALUES('edc58c226014c58f','cb75233c88cefbed4ac03339','job','local','failed',NULL,'420da8eb64805d49cab64dd5',1,0,1.79888567014229917525e+09,1.79888567019187736511e+09,1.79888567019176578518e+09,0.0,'{"prompt": "fail", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"artifacts": {}, "error": {"type": ["requisite_hub.workflows.errors", "WorkflowError"], "text": "''s_change_2'' failed: s failed", "message": "''s_change_2'' failed: s failed", "expected": true, "fields": {}}}');
INSERT INTO "runs" VALUES('4d95f4eaf81717d1','cb75233c88cefbed4ac03339','clerk','ada','parked',NULL,'93d6c1ec1bcb9268072b6379',1,0,1.7988856702268385887e+09,1.79888567047838830942e+09,NULL,1.0,'{"prompt": "approval", "options": {}, "profile": null, "secrets": "gAAAAABrONEmlkDKGaPQYiJWzY5sBDy9fUePKYTyrJceJI1jTbTTrceLUTvHP0z4TC9o2iL2G11NA9Z7I0kmEAWn9XOmQIv3E0W_F-XYhcdW8WUhSJIfFcUCGEVADzgKSLJ75-mtnRmKGn2rRaCH-zwFwCKBhKtK1w==", "depth": 0, "written": {"agents": {}, "workflows": {}}}','{"artifacts": {}}');
INSERT INTO "runs" VALUES('d82e56f6eef11e2d','cb75233c88cefbed4ac03339','job','local','parked',NULL,'420da8eb64805d49cab64dd5',1,0,1.79888567049479413035e+09,1.7988856707471697331e+09,NULL,0.0,'{"prompt": "die", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"artifacts": {}}');
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('fa7b65e479a3af77.1','{"namedArgs":{},"positionalArgs":["fa7b65e479a3af77.1"]}',1798885669000);
INSERT INTO "workflow_input" VALUES('fa7b65e479a3af77.2','{"namedArgs":{},"positionalArgs":["fa7b65e479a3af77.2"]}',1798885669000);
INSERT INTO "workflow_input" VALUES('94e7ba1a45d03a5e.1','{"namedArgs":{},"positionalArgs":["94e7ba1a45d03a5e.1"]}',1798885669000);
INSERT INTO "workflow_input" VALUES('7e72534930289473.1','{"namedArgs":{},"positionalArgs":["7e72534930289473.1"]}',1798885669000);
INSERT INTO "workflow_input" VALUES('edc58c226014c58f.1','{"namedArgs":{},"positionalArgs":["edc58c226014c58f.1"]}',1798885670000);
INSERT INTO "workflow_input" VALUES('4d95f4eaf81717d1.1','{"namedArgs":{},"positionalArgs":["4d95f4eaf81717d1.1"]}',1798885670000);
INSERT INTO "workflow_input" VALUES('d82e56f6eef11e2d.1','{"namedArgs":{},"positionalArgs":["d82e56f6eef11e2d.1"]}',1798885670000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('fa7b65e479a3af77.1','null',NULL,1798885669000);
INSERT INTO "workflow_output" VALUES('fa7b65e479a3af77.2','null',NULL,1798885669000);
INSERT INTO "workflow_output" VALUES('94e7ba1a45d03a5e.1','null',NULL,1798885669000);
INSERT INTO "workflow_output" VALUES('7e72534930289473.1','null',NULL,1798885670000);
INSERT INTO "workflow_output" VALUES('edc58c226014c58f.1','null',NULL,1798885670000);
INSERT INTO "workflow_output" VALUES('4d95f4eaf81717d1.1','null',NULL,1798885670000);
INSERT INTO "workflow_output" VALUES('d82e56f6eef11e2d.1','null',NULL,1798885670000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('fa7b65e479a3af77.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'2a64473fc39c9acb',1798885669000,1798885669000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798885669000,'null',NULL,NULL,0,'requisite-hub','5efbea0b-ebdf-43d2-87bd-5e8ff9489a99',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('fa7b65e479a3af77.2','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'2a64473fc39c9acb',1798885669000,1798885669000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798885669000,'null',NULL,NULL,0,'requisite-hub','fc33a17e-9a5d-4c39-a295-9e2c07fdf6ec',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('94e7ba1a45d03a5e.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'2a64473fc39c9acb',1798885669000,1798885669000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798885669000,'null',NULL,NULL,0,'requisite-hub','f7b26960-81e9-4869-acf4-73eb8e36e9a2',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('7e72534930289473.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'2a64473fc39c9acb',1798885669000,1798885670000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798885670000,'null',NULL,NULL,0,'requisite-hub','c00644af-8edb-4bdc-b4a4-5e7ec0278c78',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('edc58c226014c58f.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'2a64473fc39c9acb',1798885670000,1798885670000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798885670000,'null',NULL,NULL,0,'requisite-hub','9d63eaa0-a337-4c9f-8ebf-a21e58094f56',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('4d95f4eaf81717d1.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'2a64473fc39c9acb',1798885670000,1798885670000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798885670000,'null',NULL,NULL,0,'requisite-hub','ddedcf5a-b77b-4fba-ad37-8a661164a7bd',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('d82e56f6eef11e2d.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'2a64473fc39c9acb',1798885670000,1798885670000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798885670000,'null',NULL,NULL,0,'requisite-hub','410184f1-afd4-4526-9aab-b1759e68ed62',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
CREATE INDEX runs_by_state ON runs (project, state);
CREATE INDEX runs_by_end ON runs (project, ended);
CREATE INDEX runs_by_caller ON runs (project, caller, started);
CREATE INDEX runs_by_start ON runs (project, started);
COMMIT;
