BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('387eecb3-5eba-40fc-9ba3-4698e0c7f8e9','1',1798886453000,1798886453000,'requisite-hub');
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
INSERT INTO "operation_outputs" VALUES('5555a7fe839ceff7.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886453.9313922,\"seconds\":0.0004611015319824219,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886453931,1798886453932,'portable_json','requisite-hub',1798886453000);
INSERT INTO "operation_outputs" VALUES('5555a7fe839ceff7.1',2,'''s_change_2#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886453.9346032,\"seconds\":0.00022029876708984375,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886453934,1798886453935,'portable_json','requisite-hub',1798886453000);
INSERT INTO "operation_outputs" VALUES('5555a7fe839ceff7.2',1,'''s_change_3#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886454.1596377,\"seconds\":0.00040602684020996094,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886454160,1798886454160,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('69744ec075fd6404.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886454.1673918,\"seconds\":0.00020503997802734375,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886454167,1798886454167,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('69744ec075fd6404.1',2,'''s_change_2#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886454.169061,\"seconds\":0.0001766681671142578,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886454169,1798886454169,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('1e71a20cd19d0933.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886454.384061,\"seconds\":0.00035691261291503906,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886454384,1798886454385,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('1e71a20cd19d0933.1',2,'''s_change_2#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886454.3867264,\"seconds\":0.0001914501190185547,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886454386,1798886454387,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('df3c40a1b5e4eae9.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886454.5971951,\"seconds\":0.00040340423583984375,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886454597,1798886454598,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('df3c40a1b5e4eae9.1',2,'''s_change_2#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886454.5993679,\"seconds\":0.0001747608184814453,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"s failed\"}],\"isError\":true,\"source\":\"s.change\"}}"',NULL,NULL,1798886454599,1798886454599,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('851a20097e94feeb.1',1,'0','"{\"kind\":\"model\",\"name\":\"scripted\",\"started\":1798886454.6103957,\"seconds\":0.00006413459777832031,\"outcome\":{\"message\":{\"role\":\"assistant\",\"content\":\"\",\"tool_calls\":[{\"id\":\"call1-0\",\"name\":\"look\",\"arguments\":\"{}\"}]},\"usage\":{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0},\"cost_usd\":0.5,\"model\":\"scripted\",\"stop_reason\":\"tool_calls\",\"reading\":[true]}}"',NULL,NULL,1798886454610,1798886454610,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('851a20097e94feeb.1',2,'1','"{\"kind\":\"tool\",\"name\":\"look\",\"started\":1798886454.6118789,\"seconds\":0.0002079010009765625,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"not found\"}],\"isError\":true,\"source\":\"look\"}}"',NULL,NULL,1798886454612,1798886454612,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('851a20097e94feeb.1',3,'2','"{\"kind\":\"model\",\"name\":\"scripted\",\"started\":1798886454.613426,\"seconds\":0.000029802322387695312,\"outcome\":{\"message\":{\"role\":\"assistant\",\"content\":\"\",\"tool_calls\":[{\"id\":\"call3-0\",\"name\":\"refund\",\"arguments\":\"{\\\"order\\\":7}\"}]},\"usage\":{\"input_tokens\":10,\"output_tokens\":5,\"cache_read_tokens\":0,\"cache_write_tokens\":0,\"reasoning_tokens\":0},\"cost_usd\":0.5,\"model\":\"scripted\",\"stop_reason\":\"tool_calls\",\"reading\":[false]}}"',NULL,NULL,1798886454613,1798886454613,'portable_json','requisite-hub',1798886454000);
INSERT INTO "operation_outputs" VALUES('5c4c738e3f27d02b.1',1,'''s_change#1''/0','"{\"kind\":\"tool\",\"name\":\"s_change\",\"started\":1798886454.825529,\"seconds\":0.0003840923309326172,\"outcome\":{\"content\":[{\"type\":\"text\",\"text\":\"changed by s\"}],\"source\":\"s.change\"}}"',NULL,NULL,1798886454826,1798886454826,'portable_json','requisite-hub',1798886454000);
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
)
 WITHOUT ROWID

;
INSERT INTO "run_marks" VALUES('1e71a20cd19d0933','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('1e71a20cd19d0933','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('5555a7fe839ceff7','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('5555a7fe839ceff7','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('5555a7fe839ceff7','''s_change_3#1''/0~0');
INSERT INTO "run_marks" VALUES('5c4c738e3f27d02b','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('5c4c738e3f27d02b','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('69744ec075fd6404','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('69744ec075fd6404','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('df3c40a1b5e4eae9','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('df3c40a1b5e4eae9','''s_change_2#1''/0~0');
CREATE TABLE run_questions (
	run TEXT NOT NULL, 
	id TEXT NOT NULL, 
	asked DOUBLE NOT NULL, 
	question JSON NOT NULL, 
	answer JSON, 
	PRIMARY KEY (run, id), 
	FOREIGN KEY(run) REFERENCES runs (id) ON DELETE CASCADE
);
INSERT INTO "run_questions" VALUES('5555a7fe839ceff7','f0dbfb0953627cde92a9e973',1.79888645393594717976e+09,'{"kind": "question", "name": "ask", "message": "Go on?", "schema": {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}, "arguments": null}','{"action": "accept", "content": {"answer": "yes"}}');
INSERT INTO "run_questions" VALUES('69744ec075fd6404','f0dbfb0953627cde92a9e973',1.79888645417027330398e+09,'{"kind": "question", "name": "ask", "message": "Go on?", "schema": {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}, "arguments": null}',NULL);
INSERT INTO "run_questions" VALUES('1e71a20cd19d0933','f0dbfb0953627cde92a9e973',1.798886454387948513e+09,'{"kind": "question", "name": "ask", "message": "Go on?", "schema": {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}, "arguments": null}',NULL);
INSERT INTO "run_questions" VALUES('851a20097e94feeb','8520e318aacbe74f9a891a09',1.79888645461604714395e+09,'{"kind": "approval", "name": "refund", "message": "Allow a call to refund with these arguments?\n{\"order\":7}", "schema": {"type": "object", "properties": {"rest_of_run": {"type": "boolean", "title": "Also for the rest of this run", "default": false}}}, "arguments": {"order": 7}}',NULL);
INSERT INTO "run_questions" VALUES('5c4c738e3f27d02b','6b30172452e3e626d38ce60f',1.79888645483416843417e+09,'{"kind": "outcome_unknown", "name": "s_change", "message": "The step s_change was started and its outcome is unknown. Check whether it took effect.", "schema": {"type": "object", "properties": {"then": {"type": "string", "title": "Run it again, or go on without it?", "enum": ["retry", "skip"]}}, "required": ["then"]}, "arguments": null}',NULL);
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
INSERT INTO "runs" VALUES('5555a7fe839ceff7','cb75233c88cefbed4ac03339','job','local','done',NULL,'420da8eb64805d49cab64dd5',2,0,1.79888645386424112317e+09,1.79888645416143584253e+09,1798886454.16136,0.0,'{"prompt": "done", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"content": "changed by s", "tool_calls_executed": ["s_change", "s_change", "s_change"], "usage": {"input_tokens": 0, "output_tokens": 0, "cache_read_tokens": 0, "cache_write_tokens": 0, "reasoning_tokens": 0}, "cost_usd": 0.0, "messages": [], "artifacts": {}, "trace": [{"run": "job", "kind": "tool", "name": "s_change", "seconds": 5.949000296823215e-06, "source": "s.change", "usage": null, "cost_usd": null}, {"run": "job", "kind": "tool", "name": "s_change", "seconds": 1.823000275180675e-06, "source": "s.change", "usage": null, "cost_usd": null}, {"run": "job", "kind": "tool", "name": "s_change", "seconds": 0.002211917999375146, "source": "s.change", "usage": null, "cost_usd": null}], "output": {"prompt": "done", "answer": "changed by s", "s_change": "changed by s", "s_change_2": "changed by s", "ask": "yes", "s_change_3": "changed by s"}, "status": "done", "run_id": "5555a7fe839ceff7"}');
INSERT INTO "runs" VALUES('69744ec075fd6404','cb75233c88cefbed4ac03339','job','local','cancelled',NULL,'420da8eb64805d49cab64dd5',1,0,1.79888645416439843177e+09,1.7988864543776173591e+09,1.7988864543776173591e+09,0.0,'{"prompt": "cancelled", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"artifacts": {}}');
INSERT INTO "runs" VALUES('1e71a20cd19d0933','cb75233c88cefbed4ac03339','job','local','parked',NULL,'420da8eb64805d49cab64dd5',1,0,1.79888645437963914878e+09,1.79888645458835434915e+09,NULL,0.0,'{"prompt": "asking", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"artifacts": {}}');
INSERT INTO "runs" VALUES('df3c40a1b5e4eae9','cb75233c88cefbed4ac03339','job','local','failed',NULL,'420da8eb64805d49cab64dd5',1,0,1.798886454593880415e+09,1.79888645460058450701e+09,1.79888645460051393512e+09,0.0,'{"prompt": "fail", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"artifacts": {}, "error": {"type": ["requisite_hub.workflows.errors", "WorkflowError"], "text": "''s_change_2'' failed: s failed", "message": "''s_change_2'' failed: s failed", "expected": true, "fields": {}}}');
INSERT INTO "runs" VALUES('851a20097e94feeb','cb75233c88cefbed4ac03339','clerk','ada','parked',NULL,'93d6c1ec1bcb9268072b6379',1,0,1798886454.60791,1.798886454816485405e+09,NULL,1.0,'{"prompt": "approval", "options": {}, "profile": null, "secrets": "gAAAAABrONQ2tcd2YqYOdWuEyvFTuF1M1Yhcg8Qarl73aYNbcS-fVnQ8k-N8oe7k0whvUgynU5uI4Bw3S8xqmnb29o7KYtYWNnQw_fGC4ItRiLgdHWCqzVJxXz0BiNcUJBvAw-XGe-FBpejBDp8Kb38jqNRorpgZ9A==", "depth": 0, "written": {"agents": {}, "workflows": {}}}','{"artifacts": {}}');
INSERT INTO "runs" VALUES('5c4c738e3f27d02b','cb75233c88cefbed4ac03339','job','local','parked',NULL,'420da8eb64805d49cab64dd5',1,0,1.79888645482223200793e+09,1.7988864550352358818e+09,NULL,0.0,'{"prompt": "die", "options": {}, "profile": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:before"}}, {"call": "s_change", "args": {"text": "{prompt}:middle", "then": "{prompt}"}}, {"ask": "Go on?"}, {"call": "s_change", "args": {"text": "{prompt}:after"}}], "durable": true, "wait": 45.0}}}}','{"artifacts": {}}');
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
INSERT INTO "workflow_input" VALUES('5555a7fe839ceff7.1','{"namedArgs":{},"positionalArgs":["5555a7fe839ceff7.1"]}',1798886453000);
INSERT INTO "workflow_input" VALUES('5555a7fe839ceff7.2','{"namedArgs":{},"positionalArgs":["5555a7fe839ceff7.2"]}',1798886454000);
INSERT INTO "workflow_input" VALUES('69744ec075fd6404.1','{"namedArgs":{},"positionalArgs":["69744ec075fd6404.1"]}',1798886454000);
INSERT INTO "workflow_input" VALUES('1e71a20cd19d0933.1','{"namedArgs":{},"positionalArgs":["1e71a20cd19d0933.1"]}',1798886454000);
INSERT INTO "workflow_input" VALUES('df3c40a1b5e4eae9.1','{"namedArgs":{},"positionalArgs":["df3c40a1b5e4eae9.1"]}',1798886454000);
INSERT INTO "workflow_input" VALUES('851a20097e94feeb.1','{"namedArgs":{},"positionalArgs":["851a20097e94feeb.1"]}',1798886454000);
INSERT INTO "workflow_input" VALUES('5c4c738e3f27d02b.1','{"namedArgs":{},"positionalArgs":["5c4c738e3f27d02b.1"]}',1798886454000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('5555a7fe839ceff7.1','null',NULL,1798886454000);
INSERT INTO "workflow_output" VALUES('5555a7fe839ceff7.2','null',NULL,1798886454000);
INSERT INTO "workflow_output" VALUES('69744ec075fd6404.1','null',NULL,1798886454000);
INSERT INTO "workflow_output" VALUES('1e71a20cd19d0933.1','null',NULL,1798886454000);
INSERT INTO "workflow_output" VALUES('df3c40a1b5e4eae9.1','null',NULL,1798886454000);
INSERT INTO "workflow_output" VALUES('851a20097e94feeb.1','null',NULL,1798886454000);
INSERT INTO "workflow_output" VALUES('5c4c738e3f27d02b.1','null',NULL,1798886455000);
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
INSERT INTO "workflow_status" VALUES('5555a7fe839ceff7.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'77940de05a509586',1798886453000,1798886454000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798886454000,'null',NULL,NULL,0,'requisite-hub','d7b0ccec-db66-4a22-9465-156fd4e9cc45',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('5555a7fe839ceff7.2','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'77940de05a509586',1798886454000,1798886454000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798886454000,'null',NULL,NULL,0,'requisite-hub','962635c3-2d84-4224-b05b-4c112917277f',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('69744ec075fd6404.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'77940de05a509586',1798886454000,1798886454000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798886454000,'null',NULL,NULL,0,'requisite-hub','42a85c4e-2214-4de1-a51c-1515755250b9',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('1e71a20cd19d0933.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'77940de05a509586',1798886454000,1798886454000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798886454000,'null',NULL,NULL,0,'requisite-hub','7701712a-4dc1-4517-b126-f844d4f31fcd',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('df3c40a1b5e4eae9.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'77940de05a509586',1798886454000,1798886454000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798886454000,'null',NULL,NULL,0,'requisite-hub','3fc09e3d-42fb-4ac8-9fc4-f76bfcf2a088',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('851a20097e94feeb.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'77940de05a509586',1798886454000,1798886454000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798886454000,'null',NULL,NULL,0,'requisite-hub','b3f1cbd8-ca5a-4781-b2a4-ebd122f9c15c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('5c4c738e3f27d02b.1','SUCCESS','requisite_hub.segment',NULL,NULL,NULL,NULL,NULL,NULL,'77940de05a509586',1798886454000,1798886455000,'1','',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798886455000,'null',NULL,NULL,0,'requisite-hub','44729e83-3c79-4e25-befe-c4302e5e000e',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX runs_by_end ON runs (project, ended);
CREATE INDEX runs_by_caller ON runs (project, caller, started);
CREATE INDEX runs_by_state ON runs (project, state);
CREATE INDEX runs_by_start ON runs (project, started);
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
COMMIT;
