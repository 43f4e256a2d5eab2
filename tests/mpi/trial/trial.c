/* Set a call up twice, and compare the outcomes. */
#include "tests/mpi/trial/trial.h"

#include <stdio.h>
#include <stdlib.h>

static style_t choose_style(const draw_t *draw, bool bottom, random_t *random)
{
    style_t style = {.bottom = bottom, .alignment = draw->reduction.element->alignment};
    style.derived = draw->derived && !random_one_in(random, 3);
    style.scattered = random_one_in(random, 2);
    style.fresh = draw->fresh && (!draw->reused || random_one_in(random, 2));
    if (!draw->reduction.operation && random_one_in(random, 3))
        style.alignment = 1;
    do
        style.memory = (memory_t)random_below(random, MEMORY_KINDS);
    while (!(draw->memories >> style.memory & 1));
    return style;
}

static call_t make_call(const trial_t *trial, const attempt_t *attempt, form_t form, MPI_Comm comm)
{
    const draw_t *draw = &trial->draw;
    const role_t *role = &trial->role;
    call_t call = {draw->collective, form, attempt->send.operand, attempt->receive.operand, MPI_OP_NULL,
                   role->root,       comm};
    if (role->in_place)
        (role->send.significant ? &call.receive : &call.send)->at = MPI_IN_PLACE;
    if (draw->reduction.operation) {
        call.op = draw->reduction.operation->op;
        call.receive.type = draw->reduction.element->type;
        call.receive.count = role->result_length;
        call.receive.counts = role->shares;
    }
    return call;
}

void trial_create(trial_t *trial, const draw_t *draw, const group_t *group, random_t *random)
{
    trial->draw = *draw;
    trial->role = role_of(draw, group);
    const role_t *role = &trial->role;
    attempt_t *tested = &trial->tested, *reference = &trial->reference;

    /* On host memory, Open MPI takes two equal addresses to mean MPI_IN_PLACE, so only one may be MPI_BOTTOM. */
    bool bottom = random_one_in(random, 2), both = draw->memories % (1U << MEMORY_PLAIN) == 0;
    side_create(&tested->send, &role->send, choose_style(draw, both || bottom, random), random);
    side_create(&tested->receive, &role->receive, choose_style(draw, both || !bottom, random), random);
    tested->call = make_call(trial, tested, draw->form, group->comm);

    style_t packed = {.memory = MEMORY_HOST, .fresh = true};
    side_create(&reference->send, &role->send, packed, random);
    side_create(&reference->receive, &role->receive, packed, random);
    reference->call = make_call(trial, reference, BLOCKING, group->twin);
}

void trial_destroy(trial_t *trial)
{
    side_destroy(&trial->tested.send);
    side_destroy(&trial->tested.receive);
    side_destroy(&trial->reference.send);
    side_destroy(&trial->reference.receive);
}

static void fill(side_t *side, side_t *reference, const reduction_t *operands, random_t *random)
{
    random_fill(random, side->image, side->buffer.bytes);
    for (int i = 0; operands && side->contents.blocks && i < side->contents.lengths[0]; i++)
        element_draw(operands, random, side->image + side_locate(side, 0, i));
    buffer_write(&side->buffer, side->image);
    side_copy(reference, side);
    buffer_write(&reference->buffer, reference->image);
}

void trial_prepare(trial_t *trial, random_t *random)
{
    attempt_t *tested = &trial->tested, *reference = &trial->reference;
    const reduction_t *operands = trial->draw.reduction.operation ? &trial->draw.reduction : NULL;
    bool reads_result = trial->role.in_place || trial->draw.collective == REDUCE_LOCAL;
    fill(&tested->send, &reference->send, operands, random);
    fill(&tested->receive, &reference->receive, reads_result ? operands : NULL, random);

    call_complete(&reference->call);
    buffer_read(&reference->receive.buffer, reference->receive.image);
    side_copy(&tested->receive, &reference->receive);
}

/* Takes over what MPI leaves undefined: a long double's padding, and the input that is left after a reduce-scatter
 * in place. */
static void forgive(const trial_t *trial, side_t *side, const char *actual)
{
    const element_t *element = side->contents.element;
    int first = element_has_long_double(element) ? 0 : trial->role.result_length;
    for (int i = first; side->contents.blocks && i < side->contents.lengths[0]; i++) {
        size_t at = side_locate(side, 0, i);
        (i < trial->role.result_length ? element_copy_padding : element_copy)(element, side->image + at, actual + at);
    }
}

/* Some of Open MPI 5's algorithms make derived types of their own, and the reference then lacks the padding. */
static void forgive_padding(side_t *side, const char *actual)
{
    for (int block = 0; block < side->contents.blocks; block++)
        for (int i = 0; i < side->contents.lengths[block]; i++) {
            size_t at = side_locate(side, block, i);
            element_copy_padding(side->contents.element, side->image + at, actual + at);
        }
}

static void verify(trial_t *trial, side_t *side, int number)
{
    bool receives = side == &trial->tested.receive;
    char name[64], *actual = test_allocate(side->buffer.bytes);
    snprintf(name, sizeof name, "the %s buffer of call %d", receives ? "receive" : "send", number);
    buffer_read(&side->buffer, actual);
    if (receives && trial->draw.reduction.operation)
        forgive(trial, side, actual);
    else if (receives && OMPI_MAJOR_VERSION >= 5 && element_has_long_double(trial->draw.reduction.element))
        forgive_padding(side, actual);
    side_compare(side, actual, name);
    free(actual);
}

void trial_verify(trial_t *trial, int number)
{
    verify(trial, &trial->tested.receive, number);
    verify(trial, &trial->tested.send, number);
}

void trial_describe(const trial_t *trial, char *text, size_t room)
{
    const draw_t *draw = &trial->draw;
    const operation_t *operation = draw->reduction.operation;
    char send[160], receive[160];
    side_describe(&trial->tested.send, send, sizeof send);
    side_describe(&trial->tested.receive, receive, sizeof receive);
    snprintf(text, room, "%s %s%s on %s, %d of %s%s%s, root %d\n      sends %s\n      receives %s",
             form_names[draw->form], collective_names[draw->collective], draw->in_place ? " in place" : "",
             group_names[draw->group], draw->length, draw->reduction.element->name, operation ? " by " : "",
             operation ? operation->name : "", trial->role.root, send, receive);
}
