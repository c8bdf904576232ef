BEGIN TRANSACTION;
CREATE TABLE hub_versions (component TEXT PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO "hub_versions" VALUES('runs',1);
CREATE TABLE run_hubs (
	id TEXT NOT NULL, 
	project TEXT NOT NULL, 
	beat DOUBLE NOT NULL, 
	serving BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "run_hubs" VALUES('821cd2e41d770ea8','f657cfcfbb0c3bfece268463',1.79890092796604037289e+09,0);
INSERT INTO "run_hubs" VALUES('0dd740350cfe3cc4','f657cfcfbb0c3bfece268463',1.79890092975007390976e+09,0);
INSERT INTO "run_hubs" VALUES('77a274669c311240','f657cfcfbb0c3bfece268463',1.79890093203409337993e+09,0);
INSERT INTO "run_hubs" VALUES('81b3339392fdee5a','f657cfcfbb0c3bfece268463',1.7989009338549025058e+09,0);
CREATE TABLE run_marks (
	run TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	PRIMARY KEY (run, "key"), 
	FOREIGN KEY(run) REFERENCES runs (id) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "run_marks" VALUES('0c3fb647ad59a0ef','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('0c3fb647ad59a0ef','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('0cd802f5d8072dff','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('0cd802f5d8072dff','''s_change_2#1''/0~0');
INSERT INTO "run_marks" VALUES('14466133871753a8','''s_change#1''/0~0');
INSERT INTO "run_marks" VALUES('14466133871753a8','''s_change_2#1''/0~0');
CREATE TABLE run_questions (
	run TEXT NOT NULL, 
	id TEXT NOT NULL, 
	asked DOUBLE NOT NULL, 
	question JSON NOT NULL, 
	answer JSON, 
	PRIMARY KEY (run, id), 
	FOREIGN KEY(run) REFERENCES runs (id) ON DELETE CASCADE
);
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
INSERT INTO "runs" VALUES('69b8e204ff220dfd','f657cfcfbb0c3bfece268463','job','local','running','821cd2e41d770ea8','8258241b0d23eeb78023cab5',1,0,1.79890092796299242965e+09,1.79890092796299242965e+09,NULL,NULL,'{"prompt": "before-0", "options": {}, "profile": null, "token": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:0"}}, {"call": "s_change", "args": {"text": "{prompt}:1"}}, {"call": "s_echo", "args": {"text": "{prompt}:2"}}, {"call": "s_change", "args": {"text": "{prompt}:3"}}], "durable": true, "wait": 45.0}}}}',NULL);
INSERT INTO "runs" VALUES('0c3fb647ad59a0ef','f657cfcfbb0c3bfece268463','job','local','running','0dd740350cfe3cc4','8258241b0d23eeb78023cab5',1,0,1.79890092974912953376e+09,1.79890092974912953376e+09,NULL,NULL,'{"prompt": "before-2", "options": {}, "profile": null, "token": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:0"}}, {"call": "s_change", "args": {"text": "{prompt}:1"}}, {"call": "s_echo", "args": {"text": "{prompt}:2"}}, {"call": "s_change", "args": {"text": "{prompt}:3"}}], "durable": true, "wait": 45.0}}}}',NULL);
INSERT INTO "runs" VALUES('0cd802f5d8072dff','f657cfcfbb0c3bfece268463','job','local','running','77a274669c311240','8258241b0d23eeb78023cab5',1,0,1.79890093202561211589e+09,1.79890093202561211589e+09,NULL,NULL,'{"prompt": "inside-1", "options": {}, "profile": null, "token": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:0"}}, {"call": "s_change", "args": {"text": "{prompt}:1"}}, {"call": "s_echo", "args": {"text": "{prompt}:2"}}, {"call": "s_change", "args": {"text": "{prompt}:3"}}], "durable": true, "wait": 45.0}}}}',NULL);
INSERT INTO "runs" VALUES('14466133871753a8','f657cfcfbb0c3bfece268463','job','local','running','81b3339392fdee5a','8258241b0d23eeb78023cab5',1,0,1.79890093385385346413e+09,1.79890093385385346413e+09,NULL,NULL,'{"prompt": "inside-2", "options": {}, "profile": null, "token": null, "secrets": null, "depth": 0, "written": {"agents": {}, "workflows": {"job": {"steps": [{"call": "s_change", "args": {"text": "{prompt}:0"}}, {"call": "s_change", "args": {"text": "{prompt}:1"}}, {"call": "s_echo", "args": {"text": "{prompt}:2"}}, {"call": "s_change", "args": {"text": "{prompt}:3"}}], "durable": true, "wait": 45.0}}}}',NULL);
CREATE INDEX runs_by_caller ON runs (project, caller, started);
CREATE INDEX runs_by_start ON runs (project, started);
CREATE INDEX runs_by_end ON runs (project, ended);
CREATE INDEX runs_by_state ON runs (project, state);
COMMIT;
