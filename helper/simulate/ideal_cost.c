/* The ideal cost, computed by the simplex method on the dual linear program: choose a price for
 * each resource that maximizes the value of the jobs' resource-hours, such that the resources of no
 * offer have a total value above the offer's price. */
#include "helper/simulate/baselines.h"

enum {
    CPUS,
    MEMORY,
    GPUS,
    RESOURCE_COUNT
};

/* A row of the simplex dictionary: a basic variable or the objective, as a linear function of the
 * nonbasic variables. */
typedef struct {
    double constant;
    double coefficients[RESOURCE_COUNT];
} row_t;

static void pivot_rows(row_t *rows, guint row_count, guint leaving_row, int entering_column)
{
    row_t old_row = rows[leaving_row];
    double pivot = old_row.coefficients[entering_column];
    row_t new_row = {.constant = -old_row.constant / pivot};
    for (int column = 0; column < RESOURCE_COUNT; column++)
        new_row.coefficients[column] =
            (column == entering_column ? 1 : -old_row.coefficients[column]) / pivot;
    for (row_t *row = rows; row < rows + row_count; row++) {
        double factor = row->coefficients[entering_column];
        row->coefficients[entering_column] = 0;
        row->constant += factor * new_row.constant;
        for (int column = 0; column < RESOURCE_COUNT; column++)
            row->coefficients[column] += factor * new_row.coefficients[column];
    }
    rows[leaving_row] = new_row;
}

/* Performs one pivot on ROWS, whose last row is the objective. Returns false if no pivot can
 * increase the objective. */
static bool improve_objective(row_t *rows, guint row_count)
{
    constexpr double epsilon = 1e-9;
    const row_t *objective = &rows[row_count - 1];
    int entering_column = 0;
    while (entering_column < RESOURCE_COUNT && objective->coefficients[entering_column] <= epsilon)
        entering_column++;
    if (entering_column == RESOURCE_COUNT)
        return false;

    guint leaving_row = row_count;
    double min_ratio = G_MAXDOUBLE;
    for (guint i = 0; i < row_count - 1; i++) {
        double coefficient = rows[i].coefficients[entering_column];
        if (coefficient < -epsilon && -rows[i].constant / coefficient < min_ratio) {
            min_ratio = -rows[i].constant / coefficient;
            leaving_row = i;
        }
    }
    if (leaving_row == row_count)
        return false;
    pivot_rows(rows, row_count, leaving_row, entering_column);
    return true;
}

double nm_baseline_compute_ideal_cost(const GArray *jobs, const GPtrArray *offers)
{
    guint row_count = 0;
    g_autofree row_t *rows = g_new0(row_t, offers->len + 1);
    NM_EACH (const nm_offer_t, offer, offers)
        if (offer->max)
            rows[row_count++] = (row_t){
                nm_money_to_double(offer->price),
                {[CPUS] = -(double)offer->cpus,
                 [MEMORY] = -(double)offer->usable_mib,
                 [GPUS] = -(double)nm_gres_get_count(offer->gres, "gpu", NULL)},
            };
    row_t *objective = &rows[row_count++];
    for (guint i = 0; i < jobs->len; i++) {
        const nm_trace_job_t *job = &g_array_index(jobs, nm_trace_job_t, i);
        double node_seconds = (double)(job->node_count * job->runtime_s);
        objective->coefficients[CPUS] += (double)job->cpus * node_seconds / 3600;
        objective->coefficients[MEMORY] += (double)job->memory_mib * node_seconds / 3600;
        objective->coefficients[GPUS] += (double)job->gpus * node_seconds / 3600;
    }
    /* The bound of 10 * row_count pivots only prevents cycling; the optimum normally requires a few
     * pivots. */
    for (guint i = 0; i < 10 * row_count && improve_objective(rows, row_count);)
        i++;
    return objective->constant;
}
