/* The administrative requests of helper/api/api.h. Each function applies and commits its change,
 * and returns a new message for the administrator, or NULL with ERROR set. If only the commit
 * fails, the change stays in effect. */
#pragma once

#include "helper/api/api.h"
#include "helper/reconciler/holds.h"
#include "helper/reconciler/launch_gate.h"

typedef struct nm_admin nm_admin_t;

/* Free the result with g_free. */
nm_admin_t *nm_admin_new(nm_journal_t *journal, const nm_offer_table_t *offers,
                         nm_backoffs_t *backoffs, nm_launch_pause_t *pause, nm_holds_t *holds,
                         nm_cost_meter_t *meter, nm_instance_store_t *instances,
                         nm_persistence_t *persistence, const nm_launch_gate_t *gate);

char *nm_admin_add_hold(nm_admin_t *admin, const nm_hold_t *hold, GError **error);
char *nm_admin_release_hold(nm_admin_t *admin, const char *hold_name, GError **error);
/* NOTE, which may be NULL, is appended to the pause message. */
char *nm_admin_pause_launches(nm_admin_t *admin, const char *note, GError **error);
char *nm_admin_wind_down_fleet(nm_admin_t *admin, const char *note, GError **error);
/* Also ends a wind-down and removes all backoffs. */
char *nm_admin_resume_launches(nm_admin_t *admin, GError **error);
char *nm_admin_set_deletion_protection(nm_admin_t *admin, const char *node_name, bool is_protected,
                                       GError **error);
char *nm_admin_retire_node(nm_admin_t *admin, const char *node_name, GError **error);
char *nm_admin_grant_amount(nm_admin_t *admin, const nm_query_t *query, GError **error);
char *nm_admin_correct_price(nm_admin_t *admin, const nm_query_t *query, GError **error);
