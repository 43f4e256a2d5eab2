/* Try every recipe that applies to a call, and keep the one that the cost model likes best. */
#include "coll/algorithms/plan.h"

#include "base/numbers.h"
#include "coll/algorithms/cost.h"

const char *const gyre_algorithm_names[GYRE_ALGORITHMS] = {"auto", "direct", "ring", "tree", "halving"};

/* Of two that are predicted to be equally fast, the earlier wins. */
static const gyre_method_t *const methods[] = {&gyre_direct,       &gyre_ring,      &gyre_ring_sockets,
                                               &gyre_tree,         &gyre_exchange,  &gyre_rail_ring,
                                               &gyre_rail_halving, &gyre_rail_tree, &gyre_rail_chain};

static bool is_possible(const gyre_shape_t *shape, int collective, int root)
{
    if (collective < 0 || collective >= GYRE_COLLECTIVES || collective == GYRE_BARRIER)
        return false;
    const gyre_traits_t *traits = &gyre_traits[collective];
    return !traits->neighbours && shape->most <= GYRE_MAX_LOCAL &&
           (!traits->rooted || (root >= 0 && root < shape->size));
}

static bool is_in_scope(const gyre_method_t *method, const gyre_shape_t *shape, int collective)
{
    return method->between_nodes == (shape->node_count > 1 && collective != GYRE_REDUCE_LOCAL);
}

static bool is_worth_trying(const gyre_shape_t *shape, const gyre_question_t *question, const gyre_recipe_t *recipe)
{
    /* A lone member touches nobody else's buffers anyway, and saying so spares its own a shadow. */
    if (gyre_shape_members(shape) == 1 || recipe->collective == GYRE_REDUCE_LOCAL)
        return recipe->pushes;
    bool hidden = question->hidden[GYRE_SLOT_INPUT] || question->hidden[GYRE_SLOT_OUTPUT];
    return !recipe->pushes || hidden || !shape->all_reachable || recipe->algorithm != GYRE_ALGORITHM_DIRECT;
}

static void try_method(const gyre_method_t *method, const gyre_shape_t *shape, const gyre_question_t *question,
                       gyre_plan_t *best)
{
    const gyre_traits_t *traits = &gyre_traits[question->collective];
    gyre_recipe_t recipe = {.collective = (int32_t)question->collective,
                            .root = traits->rooted ? question->root : 0,
                            .algorithm = (int32_t)method->algorithm,
                            .in_order = traits->reduces && question->in_order};
    for (recipe.pushes = 0; recipe.pushes <= 1; recipe.pushes++) {
        if (!is_worth_trying(shape, question, &recipe))
            continue;
        for (recipe.variant = 0; recipe.variant < method->variants; recipe.variant++) {
            gyre_demand_t demand;
            gyre_plan_t plan = {.recipe = recipe};
            if (method->demand(shape, &recipe, &demand) && gyre_cost_fit(shape, question, &demand, &plan) &&
                (best->depth == 0 || plan.microseconds < best->microseconds))
                *best = plan;
        }
    }
}

static bool try_algorithm(gyre_algorithm_t algorithm, const gyre_shape_t *shape, const gyre_question_t *question,
                          gyre_plan_t *best)
{
    for (size_t i = 0; i < GYRE_LENGTH(methods); i++)
        if (is_in_scope(methods[i], shape, (int)question->collective) &&
            (algorithm == GYRE_ALGORITHM_AUTO || algorithm == methods[i]->algorithm))
            try_method(methods[i], shape, question, best);
    return best->depth > 0;
}

gyre_status_t gyre_plan_choose(const gyre_shape_t *shape, const gyre_question_t *question, gyre_plan_t *plan)
{
    *plan = (gyre_plan_t){0};
    if (!is_possible(shape, (int)question->collective, question->root))
        return GYRE_ERR_UNSUPPORTED;
    if (question->algorithm != GYRE_ALGORITHM_AUTO && try_algorithm(question->algorithm, shape, question, plan))
        return GYRE_OK;
    /* Within one GPU there are no links to spare, which is all that the other algorithms are for. */
    if (gyre_shape_is_one_gpu(shape) && try_algorithm(GYRE_ALGORITHM_DIRECT, shape, question, plan))
        return GYRE_OK;
    return try_algorithm(GYRE_ALGORITHM_AUTO, shape, question, plan) ? GYRE_OK : GYRE_ERR_UNSUPPORTED;
}

const gyre_method_t *gyre_method_find(const gyre_shape_t *shape, const gyre_recipe_t *recipe, gyre_demand_t *demand)
{
    if (!is_possible(shape, recipe->collective, recipe->root))
        return NULL;
    for (size_t i = 0; i < GYRE_LENGTH(methods); i++) {
        const gyre_method_t *method = methods[i];
        if (is_in_scope(method, shape, recipe->collective) && (int32_t)method->algorithm == recipe->algorithm &&
            recipe->variant >= 0 && recipe->variant < method->variants && method->demand(shape, recipe, demand))
            return method;
    }
    return NULL;
}

gyre_status_t gyre_plan_build(const gyre_shape_t *shape, const gyre_recipe_t *recipe, int rank,
                              gyre_schedule_t *schedule)
{
    *schedule = (gyre_schedule_t){0};
    gyre_demand_t demand;
    const gyre_method_t *method = gyre_method_find(shape, recipe, &demand);
    if (!method || rank < 0 || rank >= shape->size)
        return GYRE_ERR_INVALID;
    gyre_builder_t builder;
    gyre_build_start(&builder, shape, recipe, rank, demand.units, schedule);
    if (gyre_member_rank(&builder, builder.member) == rank || recipe->collective == GYRE_REDUCE_LOCAL)
        method->build(&builder);
    return gyre_build_finish(&builder);
}
